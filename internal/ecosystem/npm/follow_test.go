package npm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func projectWith(t *testing.T, files map[string]string) ecosystem.Lockfile {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return ecosystem.Lockfile{Ecosystem: Ecosystem{}, Root: root, Dir: root, Limit: 1 << 20}
}

func TestFollowReachesOnlyTheScriptsThatACommandStarts(t *testing.T) {
	place := projectWith(t, map[string]string{
		"package.json": `{"workspaces": ["libs/*"], "scripts": {
			"pretest": "cargo build", "test": "run-s check:* && cd web && npm run e2e", "check:py": "pytest", "lint": "ruff", "loop": "npm run loop"}}`,
		"web/package.json":    `{"scripts": {"e2e": "go test", "other": "mvn"}}`,
		"libs/a/package.json": `{"scripts": {"lint": "gradle"}}`,
	})
	for command, want := range map[string]string{
		"npm t": "cargo pytest web go", "npm run lint": "ruff", "pnpm -r lint": "ruff gradle", "npm run loop": "",
	} {
		words := follow(place, strings.Fields(command))
		for _, word := range strings.Fields("cargo pytest web go ruff mvn gradle") {
			if slices.Contains(words, word) != slices.Contains(strings.Fields(want), word) {
				t.Errorf("%s: %s in %q", command, word, words)
			}
		}
	}
}

func TestEachLockfileHasASuitableManager(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, c := range []struct{ file, data, packageJSON, want string }{
		{pnpmLock, "lockfileVersion: '6.0'\r\n", `{}`, "pnpm@8"},
		{pnpmLock, "lockfileVersion: '9.0'\n", `{"engines": {"pnpm": ">=11"}}`, "pnpm@>=11"},
		{pnpmLock, "", `{"devEngines": {"packageManager": [{"name": "bun"}, {"name": "pnpm", "version": "^9"}]}}`, "pnpm@^9"},
		{pnpmLock, "", `{"packageManager": "../../x@1.0.0"}`, "pnpm@10"},
		{yarnLock, "# yarn lockfile v1\n", `{}`, "yarn@1"},
		{yarnLock, "__metadata:\n  version: 6\n", `{"devEngines": {"packageManager": {"name": "yarn", "version": ">=1"}}}`, "yarn@^3.2"},
	} {
		lock := projectWith(t, map[string]string{"package.json": c.packageJSON})
		lock.File = c.file
		lock.Data = []byte(c.data)
		if wanted := (toolbox{}).Wanted(lock); len(wanted) != 1 || wanted[0].Spec != c.want {
			t.Errorf("%+v: %+v", c, wanted)
		}
	}
	for version, release := range map[string]string{"4": "3.0.2", "6": "3.8.7", "7": "4.0.0-rc.53", "8": "4.13.1", "9": "4.14.1", "10": "4.19.0"} {
		if wanted := writers["yarn"][version]; !inRange(wanted, release) || isClassicRange(wanted) {
			t.Errorf("%s is not in %s", release, wanted)
		}
	}
}
