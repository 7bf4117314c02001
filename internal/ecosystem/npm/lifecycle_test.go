package npm

import (
	"slices"
	"testing"
)

func TestOnlyAScriptThatDoesNothingElseCountsAsInstallingHooks(t *testing.T) {
	p := &ownPackage{packageJSON: packageJSON{Scripts: specs{"hooks": "lefthook install", "husky": "tsc", "loop": "npm run loop"}}}
	for want, scripts := range map[purpose][]string{
		doesNothing: {"npx -y only-allow pnpm", "exit 0"},
		installsHooks: {
			"husky", "is-ci || husky install", "cd .. && husky web/.husky", "pnpm exec simple-git-hooks", "npm run hooks", "node .husky/install.mjs",
			"git config core.hooksPath .githooks 2>/dev/null || true", "[ -d .git ] && lefthook install -f",
		},
		builds: {"husky && tsc", "npm run husky", "npm run loop", "echo 1 > version", "echo $(make)", "echo a | tee b", "husky-build", "npm test"},
	} {
		for _, script := range scripts {
			if got := p.purpose(script, 0); got != want {
				t.Errorf("%s: got %d, want %d", script, got, want)
			}
		}
	}
}

func TestAnAddonWithNoInstallScriptIsBuilt(t *testing.T) {
	how := lifecycles[""]
	step := how.step(t.TempDir(), how.order([]*ownPackage{{folder: "addon", hasGyp: true}}))
	if !slices.Contains(step.Args, `cd "$1" && npm exec --call 'node-gyp rebuild'`) {
		t.Fatal(step.Args)
	}
}
