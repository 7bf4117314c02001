package npm

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

const (
	farAddress   = "https://files.test/far.tgz"
	rightAddress = "https://npm.test/right/-/right-1.0.0.tgz"
)

// In each of these, foo needs left, and right and far are installed beside them.
var honestLockfiles = map[string]struct{ file, text string }{
	"bun": {bunLock, `{"lockfileVersion": 1, "packages": {"far": ["far@FAR", {}], "foo": ["foo@1.0.0", "", {}, ""],
		"left": ["left@1.0.0", "", {}, ""], "right": ["right@1.0.0", "", {}, ""], }}`},
	"pnpm 9": {pnpmLock, `lockfileVersion: '9.0'
packages:
  far@FAR: {version: 1.0.0, resolution: {tarball: FAR}}
  foo@1.0.0: {}
  left@1.0.0: {}
  right@1.0.0: {}
snapshots:
  foo@1.0.0: {dependencies: {left: 1.0.0}}
`},
	"pnpm 6": {pnpmLock, `lockfileVersion: '6.0'
dependencies: {far: {version: '@files.test/far.tgz'}}
packages:
  '@files.test/far.tgz': {name: far, version: 1.0.0, resolution: {tarball: FAR}}
  /foo@1.0.0: {dependencies: {left: 1.0.0}}
  /left@1.0.0: {}
  /right@1.0.0: {}
`},
	"yarn 1": {yarnLock, `"far@FAR":
  version "1.0.0"
  resolved "FAR"
left@1:
  version "1.0.0"
right@1:
  version "1.0.0"
`},
	"berry": {yarnLock, `__metadata: {version: 8}
"far@FAR": {version: 1.0.0, resolution: "far@FAR"}
"left@npm:1": {resolution: "left@npm:1.0.0"}
"right@npm:1": {resolution: "right@npm:1.0.0"}
`},
}

func readEdited(t *testing.T, tool string, replacements ...string) (*ecosystem.Request, error) {
	dir := t.TempDir()
	declared := `{"dependencies": {"far": "` + farAddress + `"}}`
	if err := os.WriteFile(filepath.Join(dir, "package.json"), []byte(declared), 0o600); err != nil {
		t.Fatal(err)
	}
	honest := honestLockfiles[tool]
	text := strings.NewReplacer(replacements...).Replace(honest.text)
	text = strings.NewReplacer("FAR", farAddress, "RIGHT", rightAddress).Replace(text)
	lock := ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: dir, Dir: dir, File: honest.file, Data: []byte(text), Limit: 1 << 20}
	request, err := Ecosystem{}.Read(lock)
	if err == nil {
		request.Reusable = true
		for _, pin := range request.Pins {
			pin.Foreign = true // so that a plan needs no artifact
		}
	}
	return request, err
}

// objectionTo returns what keeps a request from being approved or covered, other than the words of a source.
func objectionTo(request *ecosystem.Request) string {
	if _, err := request.Plan(); err != nil {
		return err.Error()
	}
	for _, pin := range request.Pins {
		isForeign := func(alias string) bool { return !namesPackage(alias, pin.Name, pin.Version) }
		if slices.ContainsFunc(pin.Aliases, isForeign) {
			return "the address of " + pin.Name
		}
	}
	unvouched, _ := request.Unvouched()
	return unvouched
}

func TestNoLockfileOfAManagerPutsAnApprovedPackageUnderAnotherName(t *testing.T) {
	const fromFar, asLeft = "left: the lockfile takes it from " + farAddress, "right@1.0.0: the lockfile installs it as left"
	const left, inFoo = `["left@1.0.0", "", {}, ""]`, `{left: 1.0.0}`
	for _, c := range []struct{ tool, old, edited, objection string }{
		{"bun", ` }}`, `"foo/left": ["far@FAR", {}]}}`, fromFar},
		{"bun", ` }}`, `"foo/left": ["far@FAR", {"bundled": true}]}}`, fromFar},
		{"bun", ` }}`, `"foo/left": ["left@1.0.0", "RIGHT", {"bundled": true}, ""]}}`, "the address of left"},
		{"bun", left, `["right@1.0.0", "", {"bundled": true}, ""]`, asLeft},
		{"bun", left, `["left@1.0.0", "https://npm.test/right/-/right-1.0.0", {}, ""]`, "the address of left"},
		{"bun", ` }}`, `"foo/left": ["left@link:node_modules/right"]}}`, "link:node_modules/right"},
		{"bun", ` }}`, `"foo/left": ["left@file:../right", {"bundled": true}]}}`, "file:../right"},
		{"pnpm 9", inFoo, `{left: far@FAR}`, fromFar},
		{"pnpm 9", "packages:\n", "packages:\n  left@FAR: {name: far, version: 1.0.0, resolution: {tarball: FAR}}\n", fromFar},
		{"pnpm 9", inFoo, `{left: "link:node\x5fmodules/right"}`, "link:node_modules/right"},
		{"pnpm 9", "snapshots:\n", "snapshots:\n  left@2.0.0: {resolution: {tarball: RIGHT}}\n", "a resolution of its own"},
		{"pnpm 9", "packages:\n", "packages:\n  left@2.0.0: {resolution: {type: binary, url: RIGHT}}\n", "left@2.0.0"},
		{"pnpm 6", inFoo, `{left: '@files.test/far.tgz'}`, fromFar},
		{"pnpm 6", inFoo + "}", "{left: a/b}}\n  a/b: {name: right, version: 1.0.0}", asLeft},
		{"yarn 1", `"far@FAR":`, `"far@FAR", "left@FAR":`, fromFar},
		{"yarn 1", "right@1:\n", "right@1:\n  name left\n", asLeft},
		{"yarn 1", "left@1:\n", "\"left@link:node_modules/right\":\n  version \"0.0.0\"\nleft@1:\n", "link:node_modules/right"},
		{"berry", `"far@FAR": `, `"far@FAR, left@npm:1.0": `, fromFar},
		{"berry", "8}\n", "8}\n\"left@npm:1.0\": {resolution: \"left@patch:right@npm%3A1.0.0#builtin<x>\"}\n", asLeft},
		{"berry", "8}\n", "8}\n\"left@npm:1.0\": {resolution: \"left@link:node_modules/right\"}\n", "link:node_modules/right"},
		{"berry", "8}\n", "8}\n\"left@npm:1.0\": {resolution: \"left@link:node%5Fmodules/right\"}\n", "link:node_modules/right"},
		{"berry", "8}\n", "8}\n\"left@npm:1.0\": {resolution: \"left@patch:far@FAR#builtin<x>\"}\n", fromFar},
	} {
		honest, err := readEdited(t, c.tool)
		if err != nil || objectionTo(honest) != "" {
			t.Fatalf("%s, unchanged: %v", c.tool, cmp.Or[any](err, objectionTo(honest)))
		}
		edited, err := readEdited(t, c.tool, c.old, c.edited)
		switch {
		case err != nil && strings.Contains(err.Error(), c.objection):
		case err != nil:
			t.Errorf("%s with %q: %v", c.tool, c.edited, err)
		case edited.Key == honest.Key:
			t.Errorf("%s with %q keeps its approval", c.tool, c.edited)
		case !strings.Contains(objectionTo(edited), c.objection):
			t.Errorf("%s with %q: the objection is %q", c.tool, c.edited, objectionTo(edited))
		}
	}
}

func TestADeclaredNameForAnAddressMustStandInAnApproval(t *testing.T) {
	request, err := readEdited(t, "bun", "far@FAR", "fork@FAR")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := request.Plan()
	if err != nil {
		t.Fatal(err)
	}
	names, err := Ecosystem{}.InstalledAs(plan)
	if err != nil || len(names) != 1 || !slices.Contains(names[request.Pins[0].PURL], "far") {
		t.Errorf("%v, %v", names, err)
	}
}

func TestWhatBunFindsBundledUnderItsOwnNameIsNotPinned(t *testing.T) {
	honest, _ := readEdited(t, "bun")
	bundling, err := readEdited(t, "bun", ` }}`, `"foo/right": ["right@1.0.0", "RIGHT", {"bundled": true}, ""],
		"foo/own": ["own@1.0.0", "", {"bundled": true}, ""], "foo/local": ["local@file:../local", {"bundled": true}]}}`)
	if err != nil || bundling.Key != honest.Key {
		t.Errorf("it takes another approval: %v", err)
	}
}

func TestAnApprovedDetourCannotBeGivenAnotherName(t *testing.T) {
	const berryLink = `"NAME@link:node_modules/right": {resolution: "NAME@link:node_modules/right"}`
	for _, c := range []struct{ tool, old, edited string }{
		{"bun", ` }}`, `"foo/NAME": ["other@link:node_modules/right"]}}`},
		{"pnpm 9", `{left: 1.0.0}`, `{NAME: "link:node_modules/right"}`},
		{"yarn 1", "left@1:\n", "\"NAME@link:node_modules/right\":\n  version \"0.0.0\"\nleft@1:\n"},
		{"berry", "8}\n", "8}\n" + berryLink + "\n"},
		// A registry's package of the same name has the alias already.
		{"pnpm 9", "snapshots:\n", "  far@2.0.0: {dependencies: {left: far@2.0.0}}\nsnapshots:\n  a@1.0.0: {dependencies: {NAME: far@FAR}}\n"},
	} {
		key := func(name string) string {
			return keyOfEdited(t, c.tool, c.old, strings.ReplaceAll(c.edited, "NAME", name))
		}
		if key("far") == key("left") {
			t.Errorf("%s with %q keeps its approval under another name", c.tool, c.edited)
		}
	}
}

func keyOfEdited(t *testing.T, tool, old, edited string) string {
	request, err := readEdited(t, tool, old, edited)
	if err != nil {
		t.Fatal(err)
	}
	return request.Key
}

// The keys are those that the first release gave, under which people have approvals.
func TestHonestLockfilesKeepTheirReleasedKeys(t *testing.T) {
	const onGitHub = `["@acme/ui@1.0.0", "https://packages.test/download/@acme/ui/1.0.0/0a1b2c3d", `
	for _, c := range []struct{ tool, old, edited, key string }{
		{"pnpm 9", `{left: 1.0.0}`, `{renamed: far@FAR}`, "npm-be5f1b0ac0f3861b"},
		{"pnpm 9", `{left: 1.0.0}`, `{left: "link:tools/find_node_modules"}`, "npm-a3dc165321b9e722"},
		{"berry", "8}\n", "8}\n\"a@link:node_modules-tools\": {resolution: \"a@link:node_modules-tools\"}\n", "npm-e9259ca87c1ce49f"},
		{"bun", ` }}`, `"@acme/ui": ` + onGitHub + `{}, ""]}}`, "npm-6536ee38b2ed4eb5"},
		{"bun", ` }}`, `"foo/@acme/ui": ` + onGitHub + `{"bundled": true}, ""]}}`, "npm-40d73d066614ceb4"},
	} {
		if key := keyOfEdited(t, c.tool, c.old, c.edited); !strings.HasPrefix(key, c.key) {
			t.Errorf("%s with %q has the key %s", c.tool, c.edited, key)
		}
	}
}
