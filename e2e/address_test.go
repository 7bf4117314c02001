//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// lockAddress makes the project depend on a package at a URL, or in a git repository.
func (w *world) lockAddress(address string) {
	w.lockWith(JSON{"dependencies": JSON{"remote": address}}, JSON{"node_modules/remote": JSON{"version": "1.0.0", "resolved": address}})
}

func TestAddressInALockfileIsContactedOnlyAfterConsent(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"url", "git"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			elsewhere := w.registry()
			elsewhere.Put("/remote.tgz", elsewhere.Publish(pkg{Name: "remote"}).Tarball)
			address := elsewhere.URL + "/remote.tgz"
			if kind == "git" {
				testenv.Need(t, "git")
				mux := http.NewServeMux()
				commit := w.gitRepository(mux, map[string]string{"package.json": `{"name":"remote","version":"1.0.0"}`})
				elsewhere.Intercept(func(rw http.ResponseWriter, r *http.Request) bool { mux.ServeHTTP(rw, r); return true })
				address = "git+" + elsewhere.URL + "/git/repo.git#" + commit
			}
			w.lockAddress(address)
			w.pg("approve").refused(address)
			w.pg("approve", "--", "true").refused("--yes")

			s := w.screen()
			s.press("provgate approve\n", address, "[y/N]")
			s.press("n\n", "refused", "host> ")
			w.neverAsked(elsewhere, "/")

			s.press("provgate approve\n", address, "[y/N]")
			s.press("y\n", "Approve? [y/N]")
			s.press("y\n", "approved app", "host> ")
		})
	}
}

func TestAddressInAProposalIsContactedOnlyAfterConsent(t *testing.T) {
	w := newWorld(t)
	team := newTeam(w, overHTTP)
	elsewhere := w.registry()
	elsewhere.Put("/tool.bin", []byte("a tool"))
	proposal := team.member.pg("approve", "--yes", "--download", elsewhere.URL+"/tool.bin").proposals()[0]
	elsewhere.Requests()
	team.ada.pg("trust", "sign", proposal).refused(elsewhere.URL+"/tool.bin", "--yes")
	w.neverAsked(elsewhere, "/")
}

// linkLocalServer logs each request, redirects those for /away/... to its link-local address, and has nothing else.
const linkLocalServer = `
import http.server, subprocess, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print("asked at", self.connection.getsockname()[0], flush=True)
        self.send_response(302 if self.path.startswith("/away/") else 404)
        self.send_header("Location", "http://169.254.7.7:8080/" + self.path.removeprefix("/away/"))
        self.end_headers()
subprocess.run("ip link set lo up && ip address add 169.254.7.7/32 dev lo && mount --bind hosts /etc/hosts", shell=True, check=True)
threading.Thread(target=http.server.HTTPServer(("", 8080), Handler).serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
`

// The address exists only in a network namespace that the test makes.
func TestLinkLocalAddressIsNeverContacted(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "git", "ip", "unshare", "/usr/bin/python3")
	w.write("hosts", "169.254.7.7 near.test\n")
	isolated := func(args ...string) result {
		return w.host("unshare", append([]string{"-Urnm", "/usr/bin/python3", "-c", linkLocalServer}, args...)...)
	}
	commit := "#" + strings.Repeat("0", 40)
	isolated("git", "ls-remote", "http://127.0.0.1:8080/away/repo.git").prints("asked at 169.254.7.7")

	for _, place := range []string{"169.254.7.7:8080", "near.test:8080", "[::ffff:169.254.7.7]:8080", "127.0.0.1:8080/away"} {
		for _, address := range []string{"http://" + place + "/remote.tgz", "git+http://" + place + "/repo.git" + commit} {
			w.lockAddress(address)
			isolated("provgate", "approve", "--yes").refused("link-local").never("asked at 169.254")
		}
		isolated("provgate", "approve", "--yes", "--download", "http://"+place+"/tool").refused("link-local").never("asked at 169.254")
	}
	w.lockAddress("git+http://0xa9fe0707:8080/repo.git" + commit)
	isolated("provgate", "approve", "--yes").refused("usual form").never("asked at")
}

func TestRepositoryOfAGoModuleIsContactedOnlyAfterConsent(t *testing.T) {
	w := goWorld(t)
	proxy := w.registry()
	w.env = append(w.env, "GOPROXY=direct", "HTTPS_PROXY="+proxy.URL)
	w.goModule(".", w.registry().Module(release{Name: "chosen.test/lib", Version: "v1.0.0"}), "chosen.test/lib")
	s := w.screen()
	s.press("provgate approve\n", "chosen.test/lib", "Contact them? [y/N]")
	s.press("n\n", "refused", "host> ")
	w.neverAsked(proxy, "")
}
