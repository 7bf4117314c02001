package view_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
	"github.com/provgate/provgate/internal/testuser"
	"github.com/provgate/provgate/internal/view"
)

// plan returns the view of a Spec that says who the user is, and has nothing else but the profile.
func plan(t *testing.T, u *testuser.User, profile policy.Profile) *view.View {
	s := u.Open()
	planned := testuser.Must(view.Plan(view.Spec{
		Project: s.Project, Policy: s.Policy, Sources: s.Sources, Path: s.Path, Dirs: s.Dirs, Private: t.TempDir(),
		Profile: profile, CA: testuser.Must(gate.NewAuthority()).PEM(), NameServer: gate.NameServer,
	}))
	t.Cleanup(planned.Close)
	return planned
}

// shown returns the mounts that show a path, or something in it.
func shown(v *view.View, path string) []sandbox.Mount {
	return slices.DeleteFunc(slices.Clone(v.Mounts), func(m sandbox.Mount) bool {
		return m.Kind != sandbox.Bind || (!sandbox.Within(m.Source, path) && !sandbox.Within(path, m.Source))
	})
}

func TestZeroSpecShowsNoFileAndPassesNoVariable(t *testing.T) {
	u := testuser.New(t)
	u.Approve(u.Publish("left"))
	for _, name := range []string{"TOKEN", "LANG", "TERM"} {
		t.Setenv(name, "the user's")
	}
	v := plan(t, u, policy.Profile{})
	if mounts := append(shown(v, u.Home), shown(v, u.State)...); len(mounts) > 0 || len(v.Packages) > 0 || v.Watch != nil {
		t.Errorf("it shows %v and %v", mounts, v.Packages)
	}
	if env := strings.Join(v.Env, "\n"); strings.Contains(env, "the user's") || !slices.Contains(v.Env, "PROVGATE=1") {
		t.Errorf("it passes:\n%s", env)
	}
}

func TestGrantGivesJustWhatItNames(t *testing.T) {
	u := testuser.New(t)
	rules := filepath.Dir(u.Write("../rules/a.yaml", ""))
	t.Setenv("GRANTED", "first")
	t.Setenv("OTHER", "second")
	v := plan(t, u, policy.Profile{
		Filesystem: []policy.PathGrant{{Path: rules}}, Capabilities: []policy.Capability{{Kind: policy.Env, Value: "GRANTED"}},
	})
	if mounts := shown(v, u.Home); len(mounts) != 1 || mounts[0].Source != rules || mounts[0].Writable {
		t.Errorf("it shows %v", mounts)
	}
	if !slices.Contains(v.Env, "GRANTED=first") || slices.Contains(v.Env, "OTHER=second") || !slices.Equal(v.Secrets, []string{"first"}) {
		t.Errorf("it passes %q, and keeps %q out of the log", v.Env, v.Secrets)
	}
}
