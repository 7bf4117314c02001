package plugin_test

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/plugin"
	"github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testuser"
)

// archive returns a plugin whose program exits with that status.
func archive(u *testuser.User, status int) plugin.Source {
	program := testregistry.Entry{Header: tar.Header{Name: "tool/run", Mode: 0o755}, Content: fmt.Sprintf("#!/bin/sh\nexit %d\n", status)}
	file := u.Write(fmt.Sprint("../tool-", status, ".tgz"), string(testregistry.Pack(program)))
	return testuser.Must(plugin.ParseSource(file, u.Project))
}

func TestNameIsNoPathAndAMissingFileIsNoImage(t *testing.T) {
	testuser.Check(t, plugin.CheckName("scanner-1.4"))
	for _, name := range []string{"", "..", "../trust", "a/b", "-x", strings.Repeat("a", 101)} {
		testuser.Failed(t, plugin.CheckName(name), "cannot be a plugin's name")
	}
	for _, given := range []string{"missing.tgz", "./missing", "left-pad"} {
		_, err := plugin.ParseSource(given, t.TempDir())
		testuser.Failed(t, err, "is no file, purl or image reference")
	}
}

func TestNothingIsAddedOrSignedWithoutConsent(t *testing.T) {
	u := testuser.New(t)
	_, err := plugin.Add(t.Context(), u.Open(), "tool", archive(u, 0), false)
	testuser.Refused(t, err, "no terminal to ask on")
	s := u.Open()
	if _, hasBlock := s.Policy.Plugin("tool"); hasBlock || len(plugin.List(s)) > 0 || len(testuser.Must(s.Repo.Keys())) > 0 {
		t.Error("it left a block, a record or an approval")
	}
}

func TestNameStaysWithItsArchiveUntilThatIsRevoked(t *testing.T) {
	testuser.NeedSandbox(t)
	u := testuser.New(t)
	added := testuser.Must(plugin.Add(t.Context(), u.Open(), "tool", archive(u, 3), true))
	_, err := plugin.Add(t.Context(), u.Open(), "tool", archive(u, 4), true)
	testuser.Refused(t, err, "the block is for the digest")
	s := u.Open()
	if outcome := testuser.Must(plugin.Run(t.Context(), s, "tool", nil)); outcome.Status != 3 {
		t.Errorf("it exited with %d", outcome.Status)
	}
	u.Revoke(s, added.Source)
	_, err = plugin.Run(t.Context(), s, "tool", nil)
	testuser.Refused(t, err, "was revoked")
	if listed := plugin.List(s); len(listed) != 1 || !strings.Contains(listed[0].Problem, "was revoked") {
		t.Errorf("listed: %+v", listed)
	}
	testuser.Check(t, plugin.Remove(s, "tool"))
	_, err = plugin.Run(t.Context(), s, "tool", nil)
	testuser.Failed(t, err, "no plugin has been added")
}
