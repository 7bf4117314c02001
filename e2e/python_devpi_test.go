//go:build linux

package e2e

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
)

// startDevpi returns the address of a real devpi that mirrors nothing.
// devpi lets anybody read, so it stands behind a proxy that demands a login.
func (w *world) startDevpi() string {
	testenv.Need(w.T, "python-devpi")
	dir := w.root + "/devpi"
	socket := w.root + "/devpi.sock"
	w.host("python-devpi", "-c", "from devpi_server.init import init; init()",
		"--serverdir", dir, "--no-root-pypi", "--root-passwd", indexPassword).ok()
	server := w.command("python-devpi", "-c", "from devpi_server.main import main; main()",
		"--serverdir", dir, "--offline-mode", "--unix-socket", socket)
	w.check(server.Start())
	w.Cleanup(func() {
		server.Process.Kill()
		server.Wait()
	})
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	w.eventually("devpi", func() bool {
		conn, err := dial(w.Context(), "", "")
		return err == nil && conn.Close() == nil
	})
	proxy := &httputil.ReverseProxy{Transport: &http.Transport{DialContext: dial}, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = r.In.Host
	}}
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			proxy.ServeHTTP(rw, r) // devpi itself judges who may write
		} else if !turnsAway(rw, r, "me", indexPassword) {
			r.Header.Del("Authorization") // devpi would hash it each time, slowly on purpose
			proxy.ServeHTTP(rw, r)
		}
	}))
	w.Cleanup(front.Close)
	return front.URL
}

func TestPythonFromARealDevpi(t *testing.T) {
	w := pythonWorld(t)
	devpi := w.startDevpi()
	index := devpi + "/root/corp/+simple"
	wheel := w.registry().Wheel(release{Name: "acme-auth"})
	w.natively(strings.NewReplacer("DEVPI", devpi, "SECRET", indexPassword, "WHEEL", wheel.URL, "FILE", wheel.File).Replace(`cd ..
		curl -fsS -X PUT -H 'Content-Type: application/json' -d '{"bases": []}' -u root:SECRET DEVPI/root/corp
		curl -fsS -O WHEEL
		curl -fsS -u root:SECRET -F :action=file_upload -F name=acme-auth -F version=1.0.0 -F content=@FILE DEVPI/root/corp/`))
	w.write("pyproject.toml", uvProjectAt("corp", index))
	w.host("curl", "-fsS", index+"/acme-auth/").exits(22).says("401")
	w.env = append(w.env, "UV_INDEX_CORP_USERNAME=me", "UV_INDEX_CORP_PASSWORD="+indexPassword)
	w.natively("UV_PROJECT_ENVIRONMENT=../native uv run python -c 'import acme_auth'")

	w.python("").refused("only the project declares it").followHint("to allow it")
	w.python("").refused("min_age").followHint("to allow it")
	w.python("import acme_auth; print(acme_auth.WHO)").ok().prints("acme-auth@1.0.0")
	w.pg("run", "--offline", "--", "uv", "sync", "--reinstall", "--no-cache").ok()
	w.seesNoLogin(indexPassword)
}
