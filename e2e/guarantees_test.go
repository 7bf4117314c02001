//go:build linux

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const threatModel = "../docs/threat-model.md"

var testName = regexp.MustCompile(`\bTest[A-Z]\w*`)

func TestThreatModelNamesOnlyTestsThatExist(t *testing.T) {
	declared := declaredTests(t)
	for _, name := range testName.FindAllString(readPage(t, threatModel), -1) {
		if !declared[name] {
			t.Errorf("%s names %s, and there is no such test", threatModel, name)
		}
	}
}

func TestEveryGuaranteeNamesATest(t *testing.T) {
	_, section, _ := strings.Cut(readPage(t, threatModel), "\n## Guarantees\n")
	section, _, _ = strings.Cut(section, "\n## ")
	guarantees := regexp.MustCompile(`(?m)^\d+\. `).Split(section, -1)[1:]
	if len(guarantees) == 0 {
		t.Fatalf("%s has no numbered guarantees", threatModel)
	}
	for i, guarantee := range guarantees {
		if !testName.MatchString(guarantee) {
			t.Errorf("guarantee %d of %s names no test", i+1, threatModel)
		}
	}
}

// declaredTests returns the names of the tests that make test runs, and so none that needs the public corpus.
func declaredTests(t *testing.T) map[string]bool {
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)
	needsCorpus := regexp.MustCompile(`(?m)^//go:build .*\bcorpus\b`)
	declared := map[string]bool{}
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name != "." && entry.IsDir() && (entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir // as go test does
		}
		if !strings.HasSuffix(name, "_test.go") {
			return nil
		}
		source := readPage(t, filepath.Join("..", name))
		if needsCorpus.MatchString(source) {
			return nil
		}
		for _, match := range declaration.FindAllStringSubmatch(source, -1) {
			declared[match[1]] = true
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func TestRunCannotReplaceTheStateFolder(t *testing.T) {
	w := newWorld(t)
	w.run("true").ok()
	root := w.firstRoot()

	// A grant of the folder above shows neither the state nor a way to move it.
	w.pg("allow", "write:"+w.root).ok()
	w.sh("mv " + w.state + " " + w.root + "/aside").fails().says("busy")
	w.sh("mkdir -p " + w.state + "/team")
	w.absent(w.state + "/team")
	w.pg("trust", "status").ok().prints(root)

	// A command could point this link at a trust repository of its own.
	w.check(os.Symlink(w.state, w.path("state")))
	w.env = append(w.env, "PROVGATE_HOME="+w.path("state"))
	w.run("true").refused("the sandbox could replace the link")
}

func TestGrantedFolderShowsNoPackageRegistrysLogin(t *testing.T) {
	w := newWorld(t)
	w.npmrc("//npm.acme.test/:_authToken=npm-host-secret")
	w.env = append(w.env, "NPM_TOKEN=npm-host-secret", "PROVGATE_KEY_PASSPHRASE=key-host-secret")
	// Both pip and go read the first, so each asks for it to be hidden.
	w.write(w.home+"/.netrc", "machine pypi.acme.test login ada password host-secret\n")
	w.write(w.home+"/.config/pip/pip.conf", "[global]\nindex-url = https://ada:host-secret@pypi.acme.test/simple\n")
	w.write(w.home+"/.cargo/credentials.toml", "[registry]\ntoken = \"host-secret\"\n")
	w.write(w.home+"/.docker/config.json", `{"auths": {"oci.acme.test": {"identitytoken": "host-secret"}}}`)
	w.pg("allow", "read:~/.docker", "read:~/.npmrc", "read:~/.netrc", "read:~/.config", "read:~/.cargo", "env:*").ok()
	w.sh("cat ~/.docker/config.json ~/.npmrc ~/.netrc ~/.config/pip/pip.conf ~/.cargo/credentials.toml && env").ok().prints("fund=false").never("host-secret")
}

func TestRunLeavesTheProjectAsItWas(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.write(".npmrc", "//npm.acme.test/:_authToken=project-token\n")
	const list = `find . -type f -exec sha256sum {} + -o -printf '%p %y %m\n' | sort`
	before := w.host("sh", "-c", list).ok().stdout
	for _, status := range []int{0, 3} {
		w.run("sh", "-c", "touch node_modules/.cache/note && exit $0", strconv.Itoa(status)).exits(status)
		if after := w.host("sh", "-c", list).ok(); after.stdout != before {
			after.fail("want what was there before:\n%s", before)
		}
	}
}
