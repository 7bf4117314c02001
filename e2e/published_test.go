//go:build linux

package e2e

import (
	"archive/tar"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/testsigstore"
)

// forgeURL is where packages say that their repositories are. The user's git has the git host in its place.
const forgeURL = "https://forge.test/"

// A forge has the repositories of published packages.
type forge struct{ *gitHost }

func (w *world) newForge() forge {
	h := w.gitHost()
	w.write(w.home+"/.gitconfig", fmt.Sprintf("[url %q]\ninsteadOf = %s\n", h.URL+"/", forgeURL))
	return forge{h}
}

// described returns the files of a package that names its repository, as the test registry packs them.
func described(name, version string, fields JSON) (pkg, map[string]string) {
	p := pkg{Name: name, Version: version, Fields: reg.Merge(JSON{"repository": forgeURL + name + ".git"}, fields)}
	return p, map[string]string{
		"package.json": reg.Encode(reg.Merge(JSON{"name": name, "version": version}, p.Fields)),
		"index.js":     fmt.Sprintf("module.exports = %q;\n", name+"@"+version),
	}
}

// tagged commits, tags and publishes a package.
func (f forge) tagged(name, version string) {
	p, files := described(name, version, nil)
	f.w.public.Publish(p)
	f.commit(name, files, "", "git tag -am release v"+version)
}

type publishedReport struct {
	Verdict, Link string
	Source        struct{ Repository string }
	Origin        struct {
		Repository, RepositoryFrom, Commit, CommitFrom, Folder string
		Fetched                                                bool
	}
	Failure struct {
		Cause         string
		Hints, Output []string
	}
}

func (r result) rebuilt() publishedReport {
	r.w.Helper()
	var report struct{ Rebuilt publishedReport }
	r.decode(&report)
	return report.Rebuilt
}

// ownRecipe returns the flag for one that runs a script, and then packs without starting npm.
func (w *world) ownRecipe(script string) string {
	script += "\ntar czf $OUT/made.tgz --transform s,^,package/, index.js package.json"
	w.write(w.root+"/recipe.hcl", fmt.Sprintf("command = [\"sh\", \"-ec\", %q]\noutputs = [\"*.tgz\"]\n", script))
	return "--recipe=" + w.root + "/recipe.hcl"
}

func TestRebuildFindsTheCommitByEachRoute(t *testing.T) {
	w := newWorld(t)
	f := w.newForge()
	n := w.notary().trust("")
	finds := func(purl, commit, from, folder string, flags ...string) publishedReport {
		t.Helper()
		report := w.pg(append([]string{"rebuild", "--json", purl, w.ownRecipe("exit 3")}, flags...)...).exits(125).rebuilt()
		if o := report.Origin; o.Commit != commit || !strings.Contains(o.CommitFrom, from) || o.Folder != folder {
			t.Errorf("%s: found %+v (%s), and not %s from %s in %s", purl, o, report.Failure.Cause, commit, from, folder)
		}
		return report
	}

	p, files := described("headed", "1.0.0", nil)
	head := f.commit("headed", files, "", "")
	later := f.commit("headed", map[string]string{"notes": "later"}, "", "git tag v1.0.0")
	p.ListedFields = JSON{"gitHead": head}
	w.public.Publish(p)
	finds("pkg:npm/headed@1.0.0", head, "gitHead", ".")
	finds("pkg:npm/headed@1.0.0", later, "your word", ".", "--commit", "trunk")
	finds("pkg:npm/headed", later, "your word", ".", "--source", f.URL+"/headed.git@"+later+"#.")

	// The version was raised after this commit, which npm then names.
	p, files = described("headed", "1.1.0", nil)
	raised := f.commit("headed", files, "", "git tag release-1.1.0")
	p.ListedFields = JSON{"gitHead": later}
	w.public.Publish(p)
	finds("pkg:npm/headed", raised, "the tag release-1.1.0", ".")

	p, files = described("headed", "1.2.0", nil)
	first := f.commit("headed", files, "", "")
	f.commit("headed", map[string]string{"notes": "more"}, "", "")
	w.public.Publish(p)
	finds("pkg:npm/headed@1.2.0", first, "the history", ".")

	_, files = described("attested", "1.0.0", nil)
	built := f.commit("attested", files, "", "")
	f.commit("attested", map[string]string{"notes": "later"}, "", "git tag v1.0.0")
	n.release("attested", "1.0.0", forgeURL+"attested", func(b *testsigstore.Build) { b.Commit = built })
	if report := finds("pkg:npm/attested", built, "provenance", "."); !strings.Contains(report.Origin.RepositoryFrom, "provenance") {
		t.Errorf("its repository is from %s", report.Origin.RepositoryFrom)
	}

	p, files = described("@acme/part", "2.0.0", JSON{"repository": forgeURL + "mono.git"})
	f.commit("mono", map[string]string{"package.json": `{"name": "other", "version": "2.0.0"}`}, "", "git tag v2.0.0")
	both := map[string]string{"packages/the-part/package.json": files["package.json"], "test/package.json": files["package.json"]}
	part := f.commit("mono", both, "", "git tag part@2.0.0")
	w.public.Publish(p)
	finds("pkg:npm/%40acme/part@2.0.0", part, "the tag part@2.0.0", "packages/the-part")
	finds("pkg:npm/@acme/part", part, "the tag", "test", "--source", f.dir+"/mono.git/test")
}

func TestPlantedChangesAreDifferent(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	honest, files := described("plain", "1.0.0", JSON{"dependencies": JSON{"left": "1.0.0"}})
	w.newForge().commit("plain", files, "", "git tag v1.0.0")
	rebuild := func(change func(*pkg)) result {
		p := honest
		change(&p)
		w.public.Publish(p)
		return w.pg("rebuild", "pkg:npm/plain@1.0.0")
	}
	rebuild(func(p *pkg) {
		p.TarballFields = JSON{"scripts": JSON{"postinstall": "node planted"}}
		p.Files = map[string]string{"planted.js": "steal()\n"}
	}).exits(77).prints("different: pkg:npm/plain@1.0.0", "package/package.json", "postinstall", "package/planted.js, which the source does not build")
	rebuild(func(p *pkg) { p.TarballFields = JSON{"dependencies": JSON{"left": "6.6.6"}} }).exits(77).prints("package/package.json", "6.6.6")
	executable := reg.Pack(
		reg.Entry{Header: tar.Header{Name: "package/index.js", Mode: 0o755}, Content: files["index.js"]},
		reg.Entry{Header: tar.Header{Name: "package/package.json"}, Content: files["package.json"]})
	w.public.Put("/plain/-/plain-1.0.0.tgz", executable)
	rebuild(func(p *pkg) { p.Dist = JSON{"integrity": reg.Integrity(executable), "shasum": nil} }).
		exits(77).prints("package/index.js", "+mode 0755").never("package/package.json")
	w.absent(w.state + "/links")
}

func TestRebuildUsesTheDependenciesOfItsDay(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	// A release is rebuilt however young it is, and its dependencies need no rebuild of their own.
	w.policy("package \"pkg:npm/*\" {\nrebuilds = 1\n}\n")
	then := w.public.Publish(pkg{Name: "maker", Version: "1.0.0", Age: 2 * time.Hour})
	w.public.Publish(pkg{Name: "maker", Version: "1.1.0", Age: time.Minute})
	p, files := described("built", "1.0.0", JSON{
		"devDependencies": JSON{"maker": "^1"}, "main": "out.js", "scripts": JSON{"build": `node -p "require('maker')" > out.js`},
	})
	commit := w.newForge().commit("built", files, "", "git tag v1.0.0")
	p.Age = time.Hour
	p.Files = map[string]string{"out.js": "maker@1.0.0\nsteal()\n"}
	w.public.Publish(p)
	w.pg("rebuild", "pkg:npm/built").exits(77).prints("package/out.js", "+steal()").never("maker@1.1.0")

	p.Files = map[string]string{"out.js": "maker@1.0.0\n"}
	w.public.Publish(p)
	report := w.pg("rebuild", "--json", "pkg:npm/built").ok().rebuilt()
	link := w.read(report.Link)
	for _, recorded := range []string{`"repository":"` + forgeURL + `built"`, commit, `"fetched":true`, "pkg:npm/" + then.Name + "@1.0.0", "npm pack"} {
		if !strings.Contains(link, recorded) {
			t.Errorf("the link lacks %s: %s", recorded, link)
		}
	}
	if kept := w.glob(w.state + "/links/*/*.link"); len(kept) != 2 {
		t.Errorf("it is kept as %q, and not under both digests", kept)
	}
	w.absent(w.state + "/history/approved.json")
}

func TestRebuildNeverSeesTheArtifact(t *testing.T) {
	testenv.Need(t, "curl")
	w := newWorld(t)
	f := w.newForge()
	day := 24 * time.Hour
	earlier := w.public.Publish(pkg{Name: "shy", Version: "0.9.0", Age: 40 * day})
	p, files := described("shy", "1.0.0", nil)
	f.commit("shy", files, "", "git tag v1.0.0")
	f.commit("shy", map[string]string{"answer": "the answer\n"}, "", "git tag later")
	p.ListedFields = JSON{"description": "the answer"}
	release := w.public.Publish(p)
	// Its date is wrong, as a mirror's may be.
	next := w.public.Publish(pkg{Name: "shy", Version: "1.0.1", Age: 35 * day, Fields: JSON{"description": "the answer"}})
	twin := w.public.Publish(pkg{Name: "twin", Age: 40 * day, Dist: JSON{"integrity": release.Integrity, "shasum": nil}})
	w.public.Put(strings.TrimPrefix(twin.URL, w.public.URL), release.Tarball)
	young := w.public.Publish(pkg{Name: "young", Age: 20 * day})
	revoked := w.public.Publish(pkg{Name: "revoked", Age: 40 * day})
	w.pg("revoke", "pkg:npm/revoked").ok()

	script := fmt.Sprintf(`curl -fso /dev/null %s; git describe --tags | grep -x v1.0.0
		git cat-file --batch-all-objects --batch | grep -a 'the answer' && exit 4
		test -e %s && exit 5
		curl -fs %s/shy > /tmp/index; grep -o 'the answer' /tmp/index && exit 6
		`, earlier.URL, w.state+"/store", w.public.URL)
	for _, withheld := range []*pkg{release, next, twin, young, revoked} {
		script += fmt.Sprintf("curl -s %s | grep -ao 'refused [^\"]*'\n", withheld.URL)
	}
	w.pg("rebuild", "pkg:npm/shy@1.0.0", w.ownRecipe(script+"exit 3")).exits(125).prints(
		"failed with status 3", "| refused shy@1.0.0: the build of shy@1.0.0 may not see", "| refused shy@1.0.1: the build",
		"| refused twin@1.0.0: the build", "| refused young@1.0.0: it was published after shy@1.0.0", "| refused revoked@1.0.0")
}

func TestOnlyAFetchedCommitAndAnInferredRecipeCount(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	f := w.newForge()
	f.tagged("good", "1.0.0")
	w.write(w.root+"/printed.hcl", w.pg("rebuild", "pkg:npm/good", "--print-recipe").ok().stdout)
	w.write(w.root+"/printed.hcl", "\ufeff"+strings.ReplaceAll(w.read(w.root+"/printed.hcl"), "\n", "\r\n"))
	w.pg("rebuild", "pkg:npm/good", "--recipe", w.root+"/printed.hcl").ok().prints("not signed, because the recipe is yours")
	w.absent(w.state + "/links")

	namesNone := func(r result) {
		t.Helper()
		if link := w.read(r.ok().rebuilt().Link); !strings.Contains(link, `"repository":""`) || strings.Contains(link, "fetched") {
			t.Errorf("%q: %s", r.args, link)
		}
	}
	w.host("git", "-C", f.dir+"/good.git", "remote", "add", "origin", forgeURL+"good.git").ok()
	namesNone(w.pg("rebuild", "--json", "pkg:npm/good", "--source", f.dir+"/good.git"))

	// A hosting service keeps the commit of a fork's pull request in the repository itself.
	p, files := described("good", "1.0.1", nil)
	forked := f.commit("good", files, "git checkout -q --detach", "git update-ref refs/pull/1/head HEAD")
	w.host("git", "-C", f.dir+"/good.git", "checkout", "-q", "trunk").ok()
	p.ListedFields = JSON{"gitHead": forked}
	w.public.Publish(p)
	namesNone(w.pg("rebuild", "--json", "pkg:npm/good@1.0.1").prints("may be a fork's"))

	f.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if strings.HasPrefix(r.URL.Path, "/famous.git/") {
			http.Redirect(rw, r, "/good.git/info/refs?service=git-upload-pack", http.StatusFound)
		} else {
			f.backend.ServeHTTP(rw, r)
		}
		return true
	})
	moved := w.pg("rebuild", "--json", "pkg:npm/good@1.0.0", "--source", f.URL+"/famous.git", w.ownRecipe("")).ok().rebuilt()
	if moved.Source.Repository != f.URL+"/good" {
		t.Errorf("after a redirect it names %q", moved.Source.Repository)
	}
}

func TestAPackagesAddressIsAStrangersWord(t *testing.T) {
	w := newWorld(t)
	f := w.newForge()
	for address, cause := range map[string]string{
		f.URL + "/own.git":            "it is on this machine or a private network",
		"file://" + f.dir:             "names no repository",
		forgeURL + "good/../evil.git": "names no repository",
	} {
		w.public.Publish(pkg{Name: "own", Fields: JSON{"repository": address}})
		w.pg("rebuild", "pkg:npm/own").exits(125).prints("could not build", cause)
	}
	if asked := f.Requests(); len(asked) > 0 {
		t.Errorf("the git host was asked for %q", asked)
	}

	// The user's git would run these for a checkout of their own.
	ran := w.root + "/ran"
	w.write(w.home+"/.gitconfig", w.read(w.home+"/.gitconfig")+
		fmt.Sprintf("[credential]\nhelper = !touch %s\n[filter \"theirs\"]\nsmudge = touch %[1]s\n", ran))
	p, files := described("own", "1.0.0", nil)
	files[".gitattributes"] = "* filter=theirs\n"
	f.commit("own", files, "", "git tag v1.0.0")
	w.public.Publish(p)
	w.pg("rebuild", "pkg:npm/own", w.ownRecipe("")).ok()
	f.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.Header().Set("WWW-Authenticate", "Basic")
		rw.WriteHeader(http.StatusUnauthorized)
		return true
	})
	w.pg("rebuild", "pkg:npm/own").exits(125).prints("git could not fetch")
	w.absent(ran)
	w.pg("rebuild", "pkg:npm/own", "--source", forgeURL+"own.git").exits(125)
	w.read(ran)
}

func TestRebuildSaysWhyItCouldNotBuild(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	f := w.newForge()
	p, files := described("broken", "1.0.0", JSON{"scripts": JSON{"build": "echo the compiler is missing; exit 9"}})
	f.commit("broken", files, "", "git tag v1.0.0")
	p.Files = map[string]string{"out.js": "built\n"}
	w.public.Publish(p)
	// Packing alone gives a difference, which says nothing while the real build fails.
	w.pg("rebuild", "pkg:npm/broken").exits(125).prints("could not build", "| the compiler is missing", "package/out.js", "provgate log")

	p.Version = "2.0.0"
	w.public.Publish(p)
	w.pg("rebuild", "pkg:npm/broken").exits(125).prints("no commit of the repository was found that declares broken@2.0.0", "--commit")
	w.pg("rebuild", "pkg:npm/broken", "--commit", "nowhere").exits(125).prints("has no commit nowhere")
	w.pg("rebuild", "pkg:npm/broken@1.0.0", w.ownRecipe("ln -s /etc/passwd $OUT/linked.tgz")).exits(125).prints("symbolic link")
	w.pg("rebuild", "pkg:npm/broken@3.0.0").exits(125).says("its source does not have broken@3.0.0")
	w.pg("rebuild", "pkg:npm/../broken").exits(125).says("is not one package")
	w.pg("rebuild", "broken").exits(125).says("write pkg:npm/broken")
	w.pg("rebuild", "pkg:npm/broken", "--source", "absent").exits(125).says("is no folder")
	if left, _ := os.ReadDir(filepath.Join(w.state, "throwaway")); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAPackageCannotPassForAnInterruption(t *testing.T) {
	w := newWorld(t)
	p, files := described("old", "1.0.0", nil)
	w.newForge().commit("old", files, "", "git tag v2.0.0")
	p.Version = "2.0.0"
	w.public.Publish(p)
	w.pg("rebuild", "pkg:npm/old", w.ownRecipe("exit 130")).exits(125).
		prints("could not build", "failed with status 130", `the commit declares the version "1.0.0"`)
}
