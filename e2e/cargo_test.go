//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func cargoWorld(t *testing.T, dependencies string) (w *world, private *reg.Registry) {
	testenv.Need(t, "cargo")
	w = newWorld(t)
	private = w.registry()
	w.write(w.home+"/.cargo/config.toml", fmt.Sprintf("[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+%s/'\n[registries.acme]\nindex = 'sparse+%s/'\n",
		w.public.URL+reg.Sparse, private.URL+reg.Sparse))
	w.cargoProject(dependencies, "")
	return w, private
}

func (w *world) cargoProject(dependencies, main string) {
	w.write("Cargo.toml", "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n\n[dependencies]\n"+dependencies+"\n")
	w.write("src/main.rs", "fn main() {"+main+"}\n#[test] fn passes() { main() }\n")
}

const listCrates = `cd "$1" && find . -type f ! -name .cargo-checksum.json -exec sha256sum {} + -printf '%p %m\n' | LC_ALL=C sort`

func TestCargoSourcesEqualVendor(t *testing.T) {
	w, _ := cargoWorld(t, "left = '1'")
	w.public.Crate(release{Name: "left", Files: map[string]string{".gitignore": "x", "Cargo.toml.orig": "", "deep/.gitignore": ""}})
	w.pg("approve", "--yes", "--", "cargo", "fetch").ok()
	inside := w.read("Cargo.lock")
	w.host("sh", "-ec", "umask 022; rm Cargo.lock; cargo vendor -q --respect-source-config --versioned-dirs ../vendored").ok()
	// Older releases of cargo leave this file out of what they vendor.
	w.host("sh", "-ec", "umask 022; touch ../vendored/left-1.0.0/Cargo.toml.orig").ok()
	w.write(w.root+"/vendored", w.host("sh", "-c", listCrates, "sh", "../vendored").ok().stdout)
	w.write(w.root+"/mounted", w.run("sh", "-c", `set -- "$CARGO_HOME"/../sources/reg-*; `+listCrates).ok().stdout)
	w.host("diff", w.root+"/vendored", w.root+"/mounted").ok()
	if inside != w.read("Cargo.lock") {
		t.Fatal("the lockfile differs from cargo's own")
	}
}

func TestCargoBuildScriptsAreConfined(t *testing.T) {
	w, _ := cargoWorld(t, "left = '1'")
	w.write(w.home+"/.ssh/id", "secret")
	w.public.Crate(release{Name: "left", Files: map[string]string{
		"build.rs":   `fn main() { println!("cargo:rustc-env=SAW={}", std::path::Path::new(&(std::env::var("HOME").unwrap() + "/.ssh/id")).exists()); }`,
		"src/lib.rs": `pub const SAW: &str = env!("SAW");`,
	}})
	w.public.Crate(release{Name: "right"})
	w.cargoProject("left = '1'", `println!("saw {}", left::SAW)`)
	w.host("cargo", "generate-lockfile").ok()
	w.run("cargo", "run").ok().prints("saw false")
	w.sh("cargo add right").refused("refused right: it is not approved", "provgate approve -- cargo add right")
	w.cargoProject("left = '1'\nright = '1'", "")
	w.run("cargo", "check").fails().says("Cargo.toml needs right, which is not approved")
	w.neverAsked(w.public, "right")
}

func TestCargoAlternativeRegistry(t *testing.T) {
	w, private := cargoWorld(t, "acme-auth = { version = '1', registry = 'acme' }")
	w.write(w.home+"/.cargo/credentials.toml", "[registries.acme]\ntoken = 'Bearer hush'\n")
	private.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "Bearer hush" {
			rw.WriteHeader(http.StatusUnauthorized)
		}
		return r.Header.Get("Authorization") != "Bearer hush"
	})
	private.Crate(release{Name: "acme-auth"})
	w.public.Crate(release{Name: "acme-auth", Version: "1.9.0"})
	w.pg("approve", "--yes", "--", "cargo", "fetch").ok().says("+ acme-auth@1.0.0")
	w.sh("cargo check --offline && env && cat ~/.cargo/* $CARGO_HOME/*.toml").says("Finished").never("hush")
	locked, source := w.read("Cargo.lock"), "sparse+"+private.URL+reg.Sparse+"/"
	w.write("Cargo.lock", strings.Replace(locked, source, "registry+https://git.test/rust-lang/"+strings.TrimPrefix(defaultRegistry("cargo"), "https://")+"-index", 1))
	w.run("true").refused("dependency confusion")
	w.write("Cargo.lock", strings.Replace(locked, source, "sparse+http://127.0.0.1:9/theirs/", 1))
	w.run("true").refused("only the project declares it")
	w.neverAsked(w.public, "acme")
}

func TestCargoGitDependency(t *testing.T) {
	w, _ := cargoWorld(t, "")
	w.write(w.root+"/repo/Cargo.toml", "[workspace]\nmembers = ['crates/*']\n[workspace.package]\nversion = '0.3.0'\n")
	for name, needs := range map[string]string{"outer": "inner = { path = '../inner' }", "inner": ""} {
		w.write(w.root+"/repo/crates/"+name+"/Cargo.toml", "[package]\nname = '"+name+"'\nversion.workspace = true\n[dependencies]\n"+needs)
		w.write(w.root+"/repo/crates/"+name+"/src/lib.rs", "pub const WHO: &str = \"from git\";")
	}
	w.host("sh", "-ec", "cd ../../repo; git init -qb feat/x; git add .; git -c user.name=t -c user.email=t@git.test commit -qm one; git update-server-info").ok()
	w.public.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		http.StripPrefix("/repo", http.FileServer(http.Dir(w.root+"/repo/.git"))).ServeHTTP(rw, r)
		return true
	})
	w.cargoProject(fmt.Sprintf("outer = { git = '%s/repo', branch = 'feat/x' }", w.public.URL), `println!("{}", outer::WHO)`)
	w.host("cargo", "--config", "net.git-fetch-with-cli=true", "generate-lockfile").ok()
	locked := w.read("Cargo.lock")
	w.run("cargo", "run", "--locked").ok().prints("from git").says("not from a registry")
	w.pg("approve", "--yes", "--", "cargo", "fetch").ok()
	w.pg("revoke", "pkg:cargo/outer").ok()
	if w.run("true").refused("was revoked"); w.read("Cargo.lock") != locked {
		t.Fatal("the lockfile changed")
	}
}
