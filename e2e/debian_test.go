//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

func aptWorld(t *testing.T) *world {
	testenv.Need(t, "apt-get")
	w := newWorld(t)
	w.write(w.root+"/apt.conf", fmt.Sprintf("Dir::Etc::sourcelist \"/dev/null\"; Dir::Etc::sourceparts %q;\n", w.root+"/sources"))
	w.env = append(w.env, "APT_CONFIG="+w.root+"/apt.conf")
	return w
}

func (w *world) aptSource(name string, r *reg.Registry, keyring []byte) {
	w.write(w.root+"/"+name+".gpg", string(keyring))
	w.write(w.root+"/sources/"+name+".list", fmt.Sprintf("# a comment\r\ndeb [signed-by=%s/%s.gpg] %s stable main\r\n", w.root, name, r.URL+reg.Debian))
}

const aptDownload = "apt-get update && apt-get download "

func TestAptIsRefusedAtTheDeb(t *testing.T) {
	w := aptWorld(t)
	w.aptSource("main", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}, &release{Name: "stranger"}, &release{Name: "young", Age: time.Hour}))
	w.sh(aptDownload+"hello").ok().says("hello@1.0", "1 signed by the registry")
	w.host("rm", "hello_1.0_all.deb").ok()
	w.pg("run", "--offline", "--fresh", "--", "sh", "-c", aptDownload+"hello && ls").ok().prints("hello_1.0_all.deb")
	w.pg("run", "--", "apt-get", "download", "stranger").refused("403  provgate: refused debian/stranger@1.0", "provgate approve -- sh -c")
	w.pg("run", "--", "curl", "-sSf", w.public.URL+reg.Debian+"/dists/stable/stranger").exits(22).says("error: 404")
	w.neverAsked(w.public, "stranger")
	w.sh(aptDownload + "young").refused("min_age")
	w.pg("revoke", "pkg:deb/debian/hello").ok()
	w.pg("run", "--", "sh", "-c", "rm *.deb; apt-get download hello").refused("was revoked")
}

func TestAptTrustsOnlyTheSignedRelease(t *testing.T) {
	w := aptWorld(t)
	hello := &release{Name: "hello"}
	w.aptSource("main", w.public, w.public.Archive(-time.Hour, hello))
	w.sh(aptDownload + "hello").refused("it expired on")
	w.public.Archive(time.Hour, hello)
	w.sh(aptDownload + "hello").refused("no key that apt trusts for it has signed it")
	w.aptSource("main", w.public, w.public.Archive(time.Hour, hello))
	indexes := []string{reg.Debian + "/dists/stable/main/binary-amd64/Packages", reg.Debian + "/dists/stable/main/binary-arm64/Packages"}
	index := w.public.Get(indexes[0])
	for _, path := range indexes {
		w.public.Put(path, []byte(strings.Replace(string(index), hello.SHA256, strings.Repeat("0", 64), 1)))
	}
	w.sh(aptDownload + "hello").refused("not the index that the signed release lists")
	w.aptSource("main", w.public, w.public.Archive(time.Hour, hello))
	w.public.Put(strings.TrimPrefix(hello.URL, w.public.URL), []byte("altered"))
	w.sh(aptDownload + "hello").refused("but the pin is sha256:")
}

func TestAptHigherVersionElsewhereDoesNotWin(t *testing.T) {
	w := aptWorld(t)
	other := w.registry()
	w.aptSource("a", w.public, w.public.Archive(time.Hour, &release{Name: "hello"}))
	w.aptSource("b", other, other.Archive(time.Hour, &release{Name: "hello", Version: "9.0"}))
	w.sh(aptDownload+"hello").refused("which both have that name", "dependency confusion")
	w.pg("allow", "source:deb:debian/hello="+w.public.URL+reg.Debian).ok()
	w.sh(aptDownload + "hello").refused("owns that name")
	w.sh(aptDownload + "hello=1.0").ok()
	w.neverAsked(other, ".deb")
}
