package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

func TestEveryBuildNamesItsVersionOrCommit(t *testing.T) {
	const placeholder = "$Format:%H$"
	const pseudo = "v0.0.0-20260102030405-0123456789ab"
	for _, c := range []struct{ how, linked, commit, stamped, want string }{
		{"make dist", "v1.2.3", placeholder, "(devel)", "v1.2.3"},
		{"make install", "", "abcdef", "(devel)", sourceVersion + "+abcdef"},
		{"an archive inside another repository", "", "abcdef", pseudo, sourceVersion + "+abcdef"},
		{"go install of a version", "", placeholder, "v1.2.3", "v1.2.3"},
		{"go build in a clone", "", placeholder, pseudo, pseudo},
		{"go run, or go build -buildvcs=false", "", placeholder, "(devel)", sourceVersion + "+unknown-commit"},
		{"a build without modules", "", placeholder, "", sourceVersion + "+unknown-commit"},
	} {
		if got := releaseOf(c.linked, c.commit, c.stamped); got != c.want {
			t.Errorf("%s: want %s, got %s", c.how, c.want, got)
		}
	}
}

// This go compiles nothing. It prints the file that the overlay shows in the place of commit.txt.
const goThatPrintsTheCommit = `#!/bin/sh
while [ $# -gt 0 ] && [ "$1" != -overlay ]; do shift; done
[ $# = 0 ] || cat "$(sed 's/.*commit.txt": "\([^"]*\)".*/\1/' "$2")"
`

func TestCompileFindsTheCommitOfEveryKindOfSource(t *testing.T) {
	testenv.Need(t, "git", "tar")
	dir := t.TempDir()
	source, _ := filepath.Abs("../..")
	if err := os.WriteFile(dir+"/go", []byte(goThatPrintsTheCommit), 0o755); err != nil {
		t.Fatal(err)
	}
	sh := func(script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script, source)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, output)
		}
		return strings.TrimSpace(string(output))
	}
	head := sh(`mkdir -p clone/release clone/cmd/provgate; cd clone
		cp "$0/release/compile.sh" release; cp "$0/.gitattributes" .; echo '$Format:%H$' >cmd/provgate/commit.txt
		git init -q; git add .; git -c user.name=a -c user.email=a@acme.test commit -qm first; git rev-parse HEAD`)
	for _, c := range []struct{ how, enter, want string }{
		{"a clone", "cd clone", head[:12]},
		{"a worktree", "git -C clone worktree add -q ../tree; cd tree", head[:12]},
		{"an edited worktree", "cd tree; echo >>.gitattributes", head[:12] + ".dirty"},
		{"an archive", "git -C clone archive --prefix=archive/ HEAD | tar x; cd archive", head},
		{"a copy inside another repository", "cd clone; mkdir copy; cp -r cmd release copy; cd copy", "$Format:%H$"},
	} {
		if got := sh(c.enter + "; sh release/compile.sh out"); got != c.want {
			t.Errorf("%s: want %s, got %s", c.how, c.want, got)
		}
	}
}
