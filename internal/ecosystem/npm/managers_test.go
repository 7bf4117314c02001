package npm

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestOnlyThePlanPutsAFolderFirstOnPath(t *testing.T) {
	for note, first := range map[string]int{`{"flavour":"yarn"}`: 0, `{"flavour":"pnpm"}`: 0, `{"flavour":"pnpm","pnpm":"12.0.0"}`: 1} {
		tree := t.TempDir()
		if err := os.MkdirAll(filepath.Join(tree, pinnedCommands), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(tree, managedNote), []byte(note), 0o600); err != nil {
			t.Fatal(err)
		}
		if use := (Ecosystem{}).Use("/app", tree); len(use.First) != first {
			t.Errorf("%s: %q", note, use.First)
		}
	}
}

func TestDigestOfATarDoesNotPinPnpm(t *testing.T) {
	const locked = "lockfileVersion: '9.0'\nimporters: {.: {packageManagerDependencies: {pnpm: {version: 12.0.0}}}}\n"
	for settings, want := range map[string]string{"": "12.0.0", "settings: {integrityTarget: tar}\n": ""} {
		lock, err := managers[pnpmLock].parseLock([]byte(locked + settings))
		if err != nil || lock.lockedPnpm != want {
			t.Errorf("%q: %q, %v", settings, lock.lockedPnpm, err)
		}
	}
}

func TestLoginsAreHiddenHoweverTheirKeysAreWritten(t *testing.T) {
	for line, file := range map[string]string{
		`"token" = "hush"`: "bunfig.toml", `'password' = "hush"`: "bunfig.toml", `_auth hush`: ".yarnrc", `"_password" "hush"`: ".yarnrc",
	} {
		config := ecosystem.NewConfig("https://npm.test")
		hideCredentials(config, file, []byte(line+"\n# kept\n"))
		if seen := string(config.Secrets[file]); strings.Contains(seen, "hush") || !strings.Contains(seen, "kept") {
			t.Errorf("%s: %q", line, seen)
		}
	}
}
