package npm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

var plainBunProject = map[string]string{
	"release":          "1.3.11",
	"package.json":     `{"name":"app","workspaces":["lib"],"dependencies":{"a":"1"}}`,
	"lib/package.json": `{"name":"lib"}`,
	"bunfig.toml":      "[install]\nexact = true\n[test]\ncoverage = true\n",
	".npmrc":           "# ours\n@acme:registry=https://registry.test\n",
	bunLock: `{"lockfileVersion": 1, "configVersion": 0,
		"workspaces": {"": {"name": "app", "dependencies": {"a": "1"}}, "lib": {"name": "lib"}},
		"packages": {
			"a": ["a@1.0.0", "", {"optionalDependencies": {"b": "1", "c": "1"}}, ""],
			"b": ["b@1.0.0", "", {"dependencies": {"d": "1"}}, ""],
			"c": ["c@1.0.0", "", {"dependencies": {"d": "2"}}, ""],
			"c/d": ["d@2.0.0", "", {}, ""],
			"d": ["d@1.0.0", "", {}, ""],
			"lib": ["lib@workspace:lib"],
		}}`,
}

// arrangeEdited arranges plainBunProject with some replacements, each of a text that one of its files has.
func arrangeEdited(t *testing.T, replacements ...string) (placing, error) {
	a := &arranging{managed: &managed{Folders: []string{".", "lib"}}}
	a.Step.Inputs = map[string]ecosystem.File{}
	for name, content := range plainBunProject {
		a.Step.Inputs[name] = ecosystem.Plain([]byte(strings.NewReplacer(replacements...).Replace(content)))
	}
	a.Tools = map[string]string{"bun": t.TempDir()}
	brought := filepath.Join(a.Tools["bun"], broughtFolder, "package")
	described := fmt.Appendf(nil, `{"name":"bun","version":%q}`, a.input("release"))
	if err := errors.Join(os.MkdirAll(brought, 0o700), os.WriteFile(brought+"/package.json", described, 0o600)); err != nil {
		t.Fatal(err)
	}
	return arrangeBun(a)
}

func TestBunKeepsWhatIsNotReproduced(t *testing.T) {
	const foreign = `{"os": "aix", "dependencies": {"d": "1"}}`
	for _, c := range []struct {
		why   string
		edits []string
	}{
		{"", nil},
		{"", []string{"1.3.11", "1.5.2"}},
		{"", []string{`"configVersion": 0`, `"configVersion": 1`, "exact = true", `linker = "hoisted"`}},
		{"", []string{`{"dependencies": {"d": "1"}}`, foreign, "1.3.11", "1.5.0"}},
		{"", []string{"d@2.0.0", "d@1.0.0"}},
		{"does not put the packages", []string{`{"dependencies": {"d": "1"}}`, foreign}},
		{"does not put the packages", []string{`"lockfileVersion": 1`, `"lockfileVersion": 2`}},
		{"not known", []string{"1.3.11", "1.4.0"}},
		{"not known", []string{"1.3.11", "1.6.0"}},
		{"not the hoisted", []string{`"configVersion": 0`, `"configVersion": 1`}},
		{"not the hoisted", []string{"exact = true", `linker = "isolated"`}},
		{"sets optional", []string{"exact = true", "optional = false"}},
		{"sets omit", []string{"# ours", "omit=dev"}},
		{"patchedDependencies", []string{`"configVersion": 0`, `"patchedDependencies": {}`}},
		{"novel", []string{`{"dependencies": {"d": "2"}}`, `{"novel": true}`}},
		{"not from a registry", []string{"d@2.0.0", "d@github:acme/d#0123abc"}},
		{"no d for b", []string{`"d": ["d@1.0.0", "", {}, ""],`, ""}},
		{"another C library", []string{`{"dependencies": {"d": "2"}}`, `{"libc": "other"}`}},
		{"unusual link", []string{`"lib": ["lib@`, `"lodash": ["lib@`}},
		{"unusual link", []string{"workspace:lib", "workspace:../.."}},
		{"other workspaces", []string{`"lib": ["lib@workspace:lib"],`, "", `, "lib": {"name": "lib"}`, ""}},
		{"more than dependencies", []string{`{"name":"app",`, `{"nativeDependencies":[],`}},
		{"in . differs", []string{`{"a":"1"}`, `{"a":"2"}`}},
		{"in . differs", []string{`{"name":"app",`, `{"overrides":{"d":"1"},`}},
		{"in lib differs", []string{`{"name":"lib"}`, `{"name":"lib","bin":"x"}`}},
		{"in lib differs", []string{`["lib"]`, `["*","!lib"]`}},
	} {
		_, err := arrangeEdited(t, c.edits...)
		if c.why == "" && err != nil {
			t.Errorf("%q: %v", c.edits, err)
		}
		if c.why != "" && (!errors.Is(err, ecosystem.ErrLeftToTool) || !strings.Contains(err.Error(), c.why)) {
			t.Errorf("%q: got %v, want %q", c.edits, err, c.why)
		}
	}
}

func TestBunPlacesOnlyWhatTheManifestPins(t *testing.T) {
	row := &bunRow{installedAs: "a", purl: purlOf("a", "1.0.0"), parent: &bunRow{folder: "."}}
	if err := placeRow(nil, row, map[string]*treestore.Unit{}); !errors.Is(err, manifest.ErrRefused) {
		t.Errorf("a package that is not pinned: %v", err)
	}
}

// The approval's key has each alias, so a row must lie under the very name that the approval has read.
func TestBunRowsLieInTheTreeUnderTheirApprovedNames(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "a", "b", "@s", "..", ".", "", ".bin", modules, `a\..`})
	rapid.Check(t, func(t *rapid.T) {
		var entries []string
		for _, key := range rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) string {
			return strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "/")
		}), 1, 3, rapid.ID).Draw(t, "keys") {
			entries = append(entries, fmt.Sprintf(`%q: ["real@1.0.0", "", {}, ""]`, key))
		}
		data := []byte(`{"lockfileVersion": 1, "packages": {` + strings.Join(entries, ",") + "}}")
		approved, lockErr := managers[bunLock].parseLock(data)
		file, fileErr := parseBunFile(data)
		if err := errors.Join(lockErr, fileErr); err != nil {
			t.Fatal(err)
		}
		root, err := file.readRows()
		for queue := []*bunRow{root}; err == nil && len(queue) > 0; queue = queue[1:] {
			for _, row := range queue[0].children {
				_, installedAs := split(row.location())
				if !fs.ValidPath(row.location()) || !validName(installedAs) || !slices.Contains(approved.aliases["real"], installedAs) {
					t.Fatalf("%s is not among %q", row.location(), approved.aliases)
				}
				queue = append(queue, row)
			}
		}
	})
}

// Approval notes no alias for a bundled entry, so the layout must not take one for a package to install.
func TestBunEntryIsNotBundledToApprovalAlone(t *testing.T) {
	for _, fields := range []string{`"", {}, "", {"bundled": true}`, `{"bundled": true}, {}, ""`, `{"bundled": true}, null, ""`} {
		data := []byte(`{"lockfileVersion": 1, "packages": {"trusted": ["real@1.0.0", ` + fields + `]}}`)
		approved, err := managers[bunLock].parseLock(data)
		if err != nil {
			continue
		}
		file, err := parseBunFile(data)
		if err != nil {
			t.Fatal(err)
		}
		if root, err := file.readRows(); err == nil && !root.children["trusted"].Bundled && len(approved.aliases["real"]) == 0 {
			t.Errorf("with %s, real is installed as trusted, and approval sees no alias", fields)
		}
	}
}
