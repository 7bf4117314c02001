package npm

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

const plainPnpmLock = `lockfileVersion: '9.0'
settings: {autoInstallPeers: true}
importers:
  .:
    dependencies:
      left: {specifier: ^1.0.0, version: 1.0.0}
      lib: {specifier: 'workspace:*', version: 'link:packages/lib'}
  packages/lib: {}
packages:
  left@1.0.0: {resolution: {integrity: x}}
  right@2.0.0: {resolution: {integrity: y}}
snapshots:
  left@1.0.0: {dependencies: {right: 2.0.0}}
  right@2.0.0: {}
`

// A pnpmEdit replaces a text in one file of a plain project. With no text to replace, it adds to the file's start.
type pnpmEdit struct{ file, old, new string }

func plainPnpmProject(version string, edits ...pnpmEdit) *arranging {
	files := map[string]string{
		pnpmLock: plainPnpmLock, pnpmWorkspace: "packages: [packages/*]\n", "packages/lib/package.json": `{"name": "lib"}`,
		"package.json": `{"dependencies": {"left": "^1.0.0", "lib": "workspace:*"}}`,
	}
	for _, edit := range edits {
		files[edit.file] = strings.Replace(files[edit.file], edit.old, edit.new, 1)
	}
	a := &arranging{managed: &managed{Flavour: "pnpm", Pnpm: version, Folders: []string{".", "packages/lib", "packages/new"}}}
	a.Step.Inputs = map[string]ecosystem.File{}
	for name, content := range files {
		a.Step.Inputs[name] = ecosystem.Plain([]byte(content))
	}
	return a
}

func wantLeftToTool(t *testing.T, err error, reason string) {
	t.Helper()
	if !errors.Is(err, ecosystem.ErrLeftToTool) || !strings.Contains(err.Error(), reason) {
		t.Errorf("want it left to pnpm because of %q, got: %v", reason, err)
	}
}

func TestPnpmKeepsWhatIsNotOnTheAllowList(t *testing.T) {
	for reason, edit := range map[string]pnpmEdit{
		"sets nodelinker":            {".npmrc", "", "node-linker=hoisted"},
		"sets somethingnew":          {pnpmWorkspace, "", "somethingNew: true\n"},
		"sets patcheddependencies":   {"package.json", "{", `{"pnpm": {"patchedDependencies": {}},`},
		"sets hoistpattern":          {".npmrc", "", "hoist-pattern=${NAMES}"},
		"hooks":                      {".pnpmfile.cjs", "", "//"},
		"no room":                    {pnpmWorkspace, "", "virtualStoreDirMaxLength: 3\n"},
		"version 9":                  {pnpmLock, "'9.0'", "'6.0'"},
		"has pnpmfileChecksum":       {pnpmLock, "", "pnpmfileChecksum: x\n"},
		"has integrityTarget":        {pnpmLock, "settings: {", "settings: {integrityTarget: tar, "},
		"has dependenciesMeta":       {pnpmLock, "lib: {}", "lib: {dependenciesMeta: {}}"},
		"has name":                   {pnpmLock, "{resolution", "{name: right, resolution"},
		"has type":                   {pnpmLock, "integrity: x", "type: git"},
		"has id":                     {pnpmLock, "right@2.0.0: {}", "right@2.0.0: {id: x}"},
		"another platform":           {pnpmLock, "{resolution", "{os: [aix], resolution"},
		"autoInstallPeers":           {".npmrc", "", "auto-install-peers=false"},
		"overrides have changed":     {pnpmWorkspace, "", "overrides: {right: 3}\n"},
		"changed in the catalog":     {pnpmLock, "", "catalogs: {default: {left: {specifier: '1', version: 1.0.0}}}\n"},
		"ignoredOptional":            {pnpmWorkspace, "", "ignoredOptionalDependencies: [right]\n"},
		"disagree about packages/l":  {pnpmWorkspace, "packages/*", "packages/*, '!**/lib'"},
		"disagree about packages/n":  {"packages/new/package.json", "", "{}"},
		"needs another left":         {"package.json", "^1.0.0", "^1.1.0"},
		"needs another extra":        {"package.json", `"left"`, `"extra": "1", "left"`},
		"needs less":                 {"package.json", `"left": "^1.0.0",`, ""},
		"asks for another pnpm":      {"package.json", "{", `{"engines": {"pnpm": "9"},`},
		"asks for yarn":              {"package.json", "{", `{"packageManager": "yarn@4.0.0",`},
		"is not linked as it is":     {"packages/lib/package.json", "{", `{"publishConfig": {"directory": "dist"},`},
		"nothing needs right":        {pnpmLock, "{right: 2.0.0}", "{}"},
		"a workspace is called":      {"packages/lib/package.json", `"lib"`, `"../../x"`},
		"is no name for one":         {pnpmLock, "{right: 2.0.0}", "{../../../x: right@2.0.0}"},
		`"../x" is no folder`:        {pnpmLock, "{right: 2.0.0}", "{right: 'link:../x'}"},
		`"../lib" is no folder`:      {pnpmLock, "  packages/lib: {}", "  ../lib: {}"},
		`left" is no folder`:         {pnpmLock, "{right: 2.0.0}", "{right: 'link:node_modules/left'}"},
		`"link:/etc", which`:         {pnpmLock, "{right: 2.0.0}", "{right: 'link:/etc'}"},
		"is no package of a registr": {pnpmLock, "right@2.0.0: {}", "right@2.0.0: {}\n  ../x@1.0.0: {}"},
		"two packages come to":       {pnpmLock, "right@2.0.0: {}", "right@2.0.0(a/b): {}\n  right@2.0.0(a+b): {}"},
	} {
		_, err := arrangePnpm(plainPnpmProject("10.13.1", edit))
		wantLeftToTool(t, err, reason)
	}
	for _, version := range []string{"9.15.9", "10.12.1", "11.0.0", "12.0.0", "13.0.0"} {
		_, err := arrangePnpm(plainPnpmProject(version))
		wantLeftToTool(t, err, "no release that provgate knows")
	}
}

func TestPnpmKeepsALockfileThatSwapsADependency(t *testing.T) {
	for _, edits := range [][]pnpmEdit{
		{{pnpmLock, "version: 1.0.0", "version: 'link:packages/lib'"}},
		{{pnpmLock, "^1.0.0", "^2.0.0"}, {"package.json", "^1.0.0", "^2.0.0"}},
		{{pnpmLock, "^1.0.0", "'npm:right@*'"}, {"package.json", "^1.0.0", "npm:right@*"}},
	} {
		_, err := arrangePnpm(plainPnpmProject("12.31.0", edits...))
		wantLeftToTool(t, err, "needs another left")
	}
}

func TestPnpmJudgesTheAgeOfYoungPackagesItself(t *testing.T) {
	for setting, isYoung := range map[string]bool{"": false, "minimumReleaseAge: 10080\n": true} {
		a := plainPnpmProject("12.31.0", pnpmEdit{pnpmWorkspace, "", setting})
		a.Newest = time.Now().Add(-48 * time.Hour)
		if _, err := arrangePnpm(a); isYoung {
			wantLeftToTool(t, err, "minimumReleaseAge")
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestPnpmLayoutInstallsOnlyWhatIsPinned(t *testing.T) {
	place, err := arrangePnpm(plainPnpmProject("10.13.1", pnpmEdit{".npmrc", "", "save-exact=true\n@acme:registry=https://npm.test/"}))
	if err != nil {
		t.Fatal(err)
	}
	if err := place(nil, nil); !problem.Refused(err) || !strings.Contains(err.Error(), "pkg:npm/left@1.0.0 without pinning it") {
		t.Error(err)
	}
}

// Whatever a lockfile has for a dependency, it lies in the tree, and under another name only if approval has seen that alias.
func TestPnpmGraphHasNoNameThatApprovalMisses(t *testing.T) {
	pieces := strings.Fields("right left 2.0.0 1.0.0 @ / .. ( ) : link: npm: right@2.0.0 left@1.0.0 node_modules")
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		alias := rapid.OneOf(rapid.SampledFrom([]string{"right", "../right"}), text).Draw(t, "alias")
		locked := rapid.OneOf(rapid.Just("left@1.0.0"), text).Draw(t, "locked")
		data := strings.Replace(plainPnpmLock, "{right: 2.0.0}", "{'"+alias+"': '"+locked+"'}", 1)
		if rapid.Bool().Draw(t, "hasPeers") {
			data += "  'right@2.0.0(" + text.Draw(t, "peers") + ")': {}\n"
		}
		lock, _, err := readPnpmV9([]byte(data))
		if err != nil {
			t.Fatal(err)
		}
		graph, err := newPnpmGraph(lock, 40)
		if err != nil {
			return
		}
		approved, err := managers[pnpmLock].parseLock([]byte(data))
		if err != nil {
			t.Fatal(err)
		}
		for _, node := range graph.packages {
			if node.dir != pnpmStore+"/"+node.slot+"/node_modules/"+node.name || strings.Contains(node.slot, "/") || len(node.slot) > 40 {
				t.Fatalf("%s lies in %s", node.key, node.dir)
			}
			for _, need := range node.needs {
				isKnown := need.isFolder() || need.alias == need.name || strings.Join(approved.aliases[need.name], " ") == need.alias
				if !isKnown || !fs.ValidPath(need.dir) || !fs.ValidPath(need.alias) {
					t.Fatalf("%s leads to %s", need.alias, need.dir)
				}
			}
		}
	})
}

func TestPnpmTreeHasRoomForOnlySoManyCommands(t *testing.T) {
	tree := &pnpmTree{pnpmLayout: &pnpmLayout{}, room: 2}
	wantLeftToTool(t, tree.fill(modules, make([]pnpmOffer, 3)), "repeats its packages")
}

func TestAShellReadsAPackagesWordsAsText(t *testing.T) {
	words := interpreterOf([]byte("#!/usr/bin/env -S no'de $(false) ;exit `false` *\r\nrest"))
	printed, err := exec.Command("sh", "-c", "printf '[%s]' "+strings.Join(words, " ")).Output()
	if want := "[no'de][$(false)][;exit][`false`][*]"; err != nil || string(printed) != want {
		t.Errorf("%s, %v", printed, err)
	}
}

func TestPnpmsOwnTreeMovesOnlyIfNoPathIsInIt(t *testing.T) {
	for _, c := range []struct {
		version  string
		edit     pnpmEdit
		portable bool
	}{
		{"12.31.0", pnpmEdit{pnpmWorkspace, "", "nodeLinker: hoisted\n"}, true},
		{"10.13.1", pnpmEdit{}, false},
		{"12.31.0", pnpmEdit{".pnpmfile.mjs", "", "//"}, false},
		{"12.31.0", pnpmEdit{pnpmWorkspace, "", "virtualStoreDir: /tmp/x\n"}, false},
		{"12.31.0", pnpmEdit{pnpmLock, "link:packages", "link:/packages"}, false},
	} {
		tree := t.TempDir()
		if err := os.WriteFile(filepath.Join(tree, managedNote), []byte(`{"flavour":"pnpm","pnpm":"`+c.version+`"}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if (Ecosystem{}).Portable(plainPnpmProject(c.version, c.edit).Task, tree) != c.portable {
			t.Errorf("%v", c)
		}
	}
}
