package all

import (
	"fmt"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestRunnersAreReadAsTheirToolsReadThem(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y @acme/say@^1 -p x":                  `[@acme/say@^1] "" [-p x]`,
		"npx -p a --package=b@2 c d":                `[a b@2] "c" [d]`,
		"npm exec --yes say hi -- --loud":           `[say] "" [hi --loud]`,
		"npm create vite@latest app -- --template":  `[create-vite@latest] "" [app --template]`,
		"npm init @acme@2":                          `[@acme/create@2] "" []`,
		"yarn create @acme/app --x":                 `[@acme/create-app] "" [--x]`,
		"pnpm create create-vite":                   `[create-vite] "" []`,
		"pnpm --package=a dlx b --c":                `[a] "b" [--c]`,
		"uvx Ruff@0.5.0 check --with x":             `[Ruff@0.5.0] "Ruff" [check --with x]`,
		"uv tool run --from a[b]>=1 --with c==2 d":  `[a[b]>=1 c==2] "d" []`,
		"go run other.test/kit/cmd/x@latest -v one": `[other.test/kit/cmd/x@latest] "" [-v one]`,
	} {
		_, call := Invocation(strings.Fields(line))
		if call == nil {
			t.Errorf("%s: it is not understood", line)
		} else if got := fmt.Sprintf("%v %q %v", ecosystem.Texts(call.Packages), call.Program, call.Args); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestOnlyARegistrysPackageIsATool(t *testing.T) {
	for _, line := range []string{
		"npx", "npx -p", "npx --no say", "npx ./say", "npx user/repo", "npx say.tgz", "npx say@..", "npx say@file:x", "npx a@npm:b", "npx @",
		"npx -- --say", "npx -p a ../b", "npm init -y", "npm exec say --loud", "npm create ../kit", "npm test",
		"pnpm exec say", "bun create next",
		"uvx python@3.12", "uvx --python 3.12 ruff", "uvx --from git+https://git.test/a a", "uvx a.whl", "uvx --from . a", "uv run a",
		"go run .", "go run ./x@v1", "go run -race other.test/x@v1.0.0", "other dlx say",
	} {
		if _, call := Invocation(strings.Fields(line)); call != nil {
			t.Errorf("%s: it is taken for %v", line, call.Packages)
		}
	}
}
