package policy

import (
	"strings"
	"testing"
)

func TestLaterKeysNameWhatTheFirstReleaseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`profile "default" { capabilities = ["net: https://git.test", "command: git"] }`: "",
		`profile "default" { capabilities = ["Git: branches"] }`:                         "git:",
		`project "*" "default" { filesystem = ["hide:${project}/.env"] }`:                "hide:",
		`project "*" "agent" {}`:                           "the built-in profile agent",
		"profile \"agent\" {}\nproject \"*\" \"agent\" {}": "",
		`approval { undated = ["https://old.test"] }`:      "approval.undated",
	} {
		if got := strings.Join(LaterKeys([]byte(text)), ", "); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
