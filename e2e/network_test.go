//go:build linux

package e2e

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/testenv"
)

// An api is an HTTPS server on loopback with a CA of its own.
type api struct {
	*httptest.Server
	*http.ServeMux
	ca, port string
}

func (w *world) api() *api {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.check(err)
	a := &api{ServeMux: http.NewServeMux()}
	a.HandleFunc("/{$}", func(rw http.ResponseWriter, r *http.Request) { fmt.Fprintln(rw, "api answered") })
	a.Server = httptest.NewUnstartedServer(a.ServeMux)
	a.Config.ErrorLog = log.New(io.Discard, "", 0)
	a.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	a.StartTLS()
	w.Cleanup(a.Close)
	_, a.port, _ = net.SplitHostPort(a.Listener.Addr().String())
	a.URL, a.ca = "https://localhost:"+a.port, w.root+"/ca-"+a.port+".pem"
	w.write(a.ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
	return a
}

// grant opens one api, with more for its host block and for the profile.
func (w *world) grant(a *api, host, profile string) {
	w.Helper()
	w.policy(`host "localhost" {
			ca = file(%q)
			%s
		}
		profile "default" {
			capabilities = ["command: *", "net: %s"]
			filesystem   = ["write:${project}"]
			%s
		}`, a.ca, host, a.URL, profile)
}

func TestGrantedHostIsReachedByEveryClientAndNothingElseIs(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "curl", "node", python)
	granted, other := w.api(), w.api()
	w.grant(granted, "", "")
	clients := func(url string) [][]string {
		return [][]string{
			{"curl", "-sSf", url},
			{"node", "-e", "fetch(process.argv[1]).then(r => r.text()).then(console.log)", url},
			{python, "-c", "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read())", url},
			{"probe", "get", url},
		}
	}
	for _, client := range clients(granted.URL) {
		w.run(client...).ok().prints("api answered")
		w.pg("log").prints("connected to " + granted.URL)
	}
	for _, client := range clients("https://elsewhere.acme.test") {
		w.run(client...).never("api answered").says("refused https://elsewhere.acme.test", "provgate allow net:https://elsewhere.acme.test")
	}
	for refusal, attempt := range map[string][]string{
		"refused https://127.0.0.1:" + granted.port: {"curl", "-s", "https://127.0.0.1:" + granted.port},
		"refused tcp://localhost:" + other.port:     {"curl", "-s", other.URL},
		"refused tcp://localhost:" + granted.port:   {"probe", "dial", "tcp", "localhost:" + granted.port},
		"refused tcp://db.acme.test:5432":           {"probe", "dial", "tcp", "db.acme.test:5432"},
		"refused http://localhost:" + granted.port:  {"curl", "-s", "http://localhost:" + granted.port},
		"the name in TLS is elsewhere.acme.test": {
			"curl", "-s", "--connect-to", "::localhost:" + granted.port, "-H", "Host: localhost", "https://elsewhere.acme.test",
		},
	} {
		w.run(attempt...).never("api answered")
		w.pg("log").prints(refusal)
	}

	w.pg("allow", "net:"+other.URL).ok()
	w.run("curl", "-s", other.URL).never("api answered").says("unknown authority")
	w.pg("log").prints("unknown authority")
	w.pg("run", "--offline", "--", "curl", "-s", granted.URL).never("api answered").says("--offline")
}

func TestConnectionIsJudgedByItsOwnChain(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "curl", "npm", python)
	a := w.api()
	w.grant(a, "", `chain "python*" {
		capabilities = ["command: curl"]
	}`)
	// Both run at once, so that only attribution can tell them apart.
	w.write("fetch.py", "import subprocess, sys\nfor i in range(10): subprocess.run(['curl', '-s', sys.argv[1]])")
	w.sh(fmt.Sprintf("%s fetch.py %[2]s > denied & for i in $(seq 10); do curl -s %[2]s; done > granted; wait", python, a.URL)).
		ok().says(`chain "python*" does not grant it`, "[chain python*]")
	if denied := w.read("denied"); strings.Count(w.read("granted"), "api answered") != 10 || strings.Count(denied, "refused") != 10 {
		t.Fatalf("granted: %s\ndenied: %s", w.read("granted"), denied)
	}

	w.lockWith(JSON{"scripts": JSON{"prepare": "curl -s " + a.URL}}, nil, w.publish("left"))
	w.run("npm", "run", "prepare").ok().prints("api answered")
	w.run("npm", "ci").never("api answered").says("an installer and what it starts get approved packages")
}

func TestGrantNeverOpensASource(t *testing.T) {
	w := newWorld(t)
	stranger := w.publish("stranger")
	address := strings.TrimPrefix(w.public.URL, "http://")
	_, port, _ := strings.Cut(address, ":")
	w.pg("allow", "net:"+w.public.URL, "net:tcp://"+address, "net:http://localhost:"+port, "host_port:"+port).ok()
	w.run("probe", "get", stranger.URL).prints("refused stranger@1.0.0")
	w.run("probe", "get", strings.Replace(stranger.URL, "127.0.0.1", "localhost", 1)).prints("it is a package source")
	w.neverAsked(w.public, "/")
}

func TestStreamsWebSocketsAndGitPassThrough(t *testing.T) {
	w := newWorld(t)
	testenv.Need(t, "curl", "git", "node")
	a := w.api()
	w.grant(a, "", "")

	heard := make(chan struct{})
	a.HandleFunc("/stream", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(rw, "first")
		rw.(http.Flusher).Flush()
		<-heard
		fmt.Fprintln(rw, "second")
	})
	stream := w.start("run", "--", "curl", "-sN", a.URL+"/stream")
	close(heard)
	stream.wait().ok().prints("second")

	a.Handle("/socket", websocket.Server{Handler: func(conn *websocket.Conn) { io.Copy(conn, conn) }})
	w.run("node", "--experimental-websocket", "-e", `const s = new WebSocket(process.argv[1]);
		s.onopen = () => s.send("there and back"); s.onmessage = m => { console.log(m.data); process.exit() }`,
		"wss://localhost:"+a.port+"/socket").ok().prints("there and back")

	w.gitRepository(a.ServeMux, map[string]string{"file": "cloned"})
	w.sh("git clone -q " + a.URL + "/git/repo.git /tmp/clone && cat /tmp/clone/file").ok().prints("cloned")
}

// gitRepository serves one commit at /git/repo.git, and returns its ID.
func (w *world) gitRepository(mux *http.ServeMux, files map[string]string) string {
	dir := w.root + "/served/repo.git"
	for name, content := range files {
		w.write(dir+"/"+name, content)
	}
	commit := w.host("sh", "-ec", "cd "+dir+"; git init -q; git add .; git -c user.name=t -c user.email=t@acme.test commit -qm first; git rev-parse HEAD").ok().stdout
	git, _ := exec.LookPath("git")
	w.write(w.root+"/served/config", "[safe]\ndirectory = *\n")
	mux.Handle("/git/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + w.root + "/served", "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + w.root + "/served/config"}})
	return strings.TrimSpace(commit)
}

func TestGateAddsACredentialThatNoProcessHolds(t *testing.T) {
	w := newWorld(t)
	a := w.api()
	a.HandleFunc("/who", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprint(rw, "authorized=", r.Header.Get("Authorization") == "Bearer host-secret")
	})
	w.env = append(w.env, "ACME_KEY=host-secret")
	w.grant(a, "credential {\nheader = \"Authorization\"\nprefix = \"Bearer \"\nenv = \"ACME_KEY\"\n}", "")
	w.pg("allow", "env:ACME_*").ok()
	w.sh("probe get "+a.URL+"/who; env; cat /proc/*/environ").prints("authorized=true", "ACME_KEY=added-by-provgate").never("host-secret")
}

func TestRawTCPAndHostPortsNeedTheirOwnGrants(t *testing.T) {
	w := newWorld(t)
	for _, grant := range []string{"net:tcp://localhost:", "host_port:"} {
		_, port, _ := net.SplitHostPort(w.echoServer("tcp", "127.0.0.1:0"))
		w.run("probe", "dial", "tcp", "localhost:"+port).exits(1).prints("connection refused")
		w.pg("allow", grant+port).ok()
		w.run("probe", "dial", "tcp", "localhost:"+port).ok().prints("echo: hello")
	}
}

// reservePort keeps the kernel from giving a port of loopback to another test. Nothing listens there, but a server that names it can.
func (w *world) reservePort(port int) string {
	w.Helper()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	w.check(err)
	w.Cleanup(func() { unix.Close(socket) })
	w.check(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	// A child that is just being started may still hold the listener that was closed.
	w.eventually("the port", func() bool {
		return unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
	})
	bound, err := unix.Getsockname(socket)
	w.check(err)
	return strconv.Itoa(bound.(*unix.SockaddrInet4).Port)
}

func freePort(w *world) string { return w.reservePort(0) }

// takeDown closes a server, whose port then refuses connections until the test ends.
func (w *world) takeDown(server *httptest.Server) {
	w.Helper()
	server.Close()
	w.reservePort(server.Listener.Addr().(*net.TCPAddr).Port)
}

func TestPublishingAPortNeedsListen(t *testing.T) {
	w := newWorld(t)
	w.profile(`capabilities = ["command: *"]`)
	run := []string{"run", "--port", freePort(w), "--", "true"}
	w.pg(run...).refused("--port").followHint("to allow it")
	w.pg(run...).ok()
}

// chromium returns the page at url once its scripts have run.
func (w *world) chromium(url string) string {
	testenv.Need(w.T, "chromium")
	flags := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync")
	flags = append(flags, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost", "--user-data-dir="+w.root+"/chromium-"+rand.Text(), "--dump-dom", url)
	if testUser != nil || w.host("id", "-u").stdout == "0\n" {
		flags = append([]string{"--no-sandbox"}, flags...) // it will not start as root otherwise
	}
	page, err := exec.Command("chromium", flags...).Output()
	w.check(err)
	return string(page)
}

func TestViteDevServerOpensInABrowserAndReloads(t *testing.T) {
	w := newWorld(t)
	w.useRealRegistry()
	w.copyIn("../examples/vite")
	port := freePort(w)
	server := w.start("run", "--approve", "--port", port, "--", "npm", "run", "dev", "--", "--port", port)
	defer server.cmd.Process.Kill()
	url := "http://localhost:" + port
	w.eventually("the page", func() bool { return strings.Contains(w.chromium(url), "Ready in 20ms") })

	config, _ := websocket.NewConfig("ws://localhost:"+port+"/", url)
	client, err := http.Get(url + "/@vite/client")
	w.check(err)
	defer client.Body.Close()
	for lines := bufio.NewScanner(client.Body); lines.Scan(); {
		if token, found := strings.CutPrefix(lines.Text(), `const wsToken = "`); found {
			config.Location.RawQuery = "token=" + strings.TrimSuffix(token, `";`)
		}
	}
	config.Protocol = []string{"vite-hmr"}
	socket, err := websocket.DialConfig(config)
	w.check(err)
	socket.SetDeadline(time.Now().Add(2 * time.Minute))
	w.write("src/greet.ts", strings.Replace(w.read("src/greet.ts"), "Ready", "Edited", 1))
	for message := ""; !strings.Contains(message, "full-reload"); {
		w.check(websocket.Message.Receive(socket, &message))
	}
	w.eventually("the edited page", func() bool { return strings.Contains(w.chromium(url), "Edited in 20ms") })
}
