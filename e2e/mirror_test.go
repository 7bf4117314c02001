//go:build linux

package e2e

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
)

const mirrorToken = "0123456789abcdef-token"

// A servedMirror is a running provgate serve. Its output goes to the files log.out and log.err.
type servedMirror struct {
	w        *world
	cmd      *exec.Cmd
	args     []string
	url, log string
}

func (w *world) serveMirror(args ...string) *servedMirror {
	w.Helper()
	m := &servedMirror{w: w, args: args, log: w.root + "/" + rand.Text()}
	m.cmd = w.command("provgate", append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)...)
	for ending, stream := range map[string]*io.Writer{".out": &m.cmd.Stdout, ".err": &m.cmd.Stderr} {
		file, err := os.Create(m.log + ending)
		w.check(err)
		defer file.Close()
		*stream = file
	}
	w.check(m.cmd.Start())
	w.Cleanup(func() { m.cmd.Process.Kill(); m.cmd.Wait() })
	w.eventually("the mirror to listen", func() bool {
		said := w.read(m.log + ".err")
		if found := regexp.MustCompile(`serving .* at (\S+)\n`).FindStringSubmatch(said); found != nil {
			m.url = found[1]
		} else if strings.Contains(said, "error:") {
			w.Fatal(said)
		}
		return m.url != ""
	})
	return m
}

func (m *servedMirror) stop() result {
	m.cmd.Process.Signal(syscall.SIGTERM)
	return m.wait()
}

func (m *servedMirror) wait() result {
	m.cmd.Wait()
	return result{m.w, m.cmd.Args, m.w.read(m.log + ".out"), m.w.read(m.log + ".err"), m.cmd.ProcessState.ExitCode()}
}

// ask sends "PATH" or "METHOD PATH". The result has the body as its output, the headers as its errors, and status 0 if nothing answers.
func (m *servedMirror) ask(what string, headers ...string) result {
	method, target, _ := strings.Cut(what, "/")
	answer := result{w: m.w, args: append([]string{"", what}, headers...)}
	request, _ := http.NewRequest(cmp.Or(strings.TrimSpace(method), http.MethodGet), m.url+"/"+target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	roots := x509.NewCertPool()
	certificate, _ := os.ReadFile(m.w.root + "/cert.pem")
	roots.AppendCertsFromPEM(certificate)
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	response, err := client.Do(request)
	if err != nil {
		answer.stderr = err.Error()
		return answer
	}
	defer response.Body.Close()
	var head strings.Builder
	response.Header.Write(&head)
	body, _ := io.ReadAll(response.Body)
	answer.stdout, answer.stderr, answer.status = string(body), head.String(), response.StatusCode
	return answer
}

func (m *servedMirror) comesTo(status int, what string, headers ...string) result {
	m.w.Helper()
	var last result
	m.w.eventually(what+" to be "+http.StatusText(status), func() bool { last = m.ask(what, headers...); return last.status == status })
	return last
}

// settles waits until all is counted, which a request is only after it is answered.
func (m *servedMirror) settles() {
	m.w.Helper()
	m.w.eventually("the mirror to be idle", func() bool { return strings.Contains(m.ask("/metrics").stdout, "provgate_requests_in_flight 0\n") })
}

func (w *world) mirrorTokens() []string {
	w.write(w.root+"/tokens", "ci "+mirrorToken+"\n")
	return []string{"--token-file", w.root + "/tokens"}
}

func (w *world) mirrorCertificate(hosts ...string) []string {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.DNSNames = hosts
	template.Subject.CommonName = "mirror"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	w.check(err)
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	w.write(w.root+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	w.write(w.root+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return []string{"--tls-cert", w.root + "/cert.pem", "--tls-key", w.root + "/key.pem"}
}

func (w *world) mirrorApproves(packages ...*pkg) {
	w.Helper()
	w.lock(packages...)
	w.pg("approve", "--yes").ok()
}

func mirrorTarball(name string) string {
	return "/npm/" + name + "/-/" + path.Base(name) + "-1.0.0.tgz"
}

const mirrorBearer = "Authorization: Bearer " + mirrorToken

func TestMirrorServesWhatIsSelected(t *testing.T) {
	testenv.Need(t, "npm")
	w := newWorld(t)
	w.pg("serve", "--listen", "127.0.0.1:0").fails().says("there is no lockfile")
	tool := w.publish("tool")
	w.pg("approve", "--yes", "--manifest", "tools", "--", "npm", "pack", "--dry-run", tool.Name).ok()
	w.mirrorApproves(w.publish("earlier"))
	w.lock(w.publish("left"))
	w.pg("serve", "--listen", "127.0.0.1:0").refused("not approved")
	w.pg("serve", "--listen", "127.0.0.1:0", "--manifest", "toys").refused("none is approved under that name")
	w.pg("approve", "--yes").ok()
	for args, served := range map[string]string{"": "left", "--manifest tools": "tool", "--all": "left tool earlier"} {
		m := w.serveMirror(strings.Fields(args)...)
		for _, name := range []string{"left", "tool", "earlier"} {
			status := map[bool]int{true: 200, false: 403}[strings.Contains(served, name)]
			m.ask("/npm/" + name).exits(status)
			m.ask(mirrorTarball(name)).exits(status)
		}
	}
}

func TestMirrorBeyondLoopbackNeedsAChoice(t *testing.T) {
	w := newWorld(t)
	// There is nothing to serve, so even a faulty build stops before it listens.
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		w.pg("serve", "--listen", address).refused("for anybody", "--token-file", "--anonymous")
	}
	w.pg("serve", "--print-config", "npm").ok().prints("registry=http://127.0.0.1:7873/npm/").never("TOKEN")
	w.pg("serve", "--print-config", "pip", "--url", "https://packages.test/").ok().prints(`"https://packages.test/pypi/simple"`).never("TRUSTED")
	w.pg("serve", "--print-config", "pip", "--url", "packages.test").fails().says("http:// or https://")
	w.pg("serve", "--print-config", "gem").fails().says("the clients are apt, bun")
}

func TestMirrorTokens(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"))
	file, unnamed := w.root+"/tokens", "fedcba9876543210#rest"
	w.write(file, "ci short\n")
	w.pg("serve", "--listen", "127.0.0.1:0", "--token-file", file).fails().says("line 1 of").never("short")
	w.write(file, "\ufeff# who may ask\r\n\r\n  ci\t"+mirrorToken+" # the runners\r"+unnamed)
	m := w.serveMirror("--token-file", file)
	for _, what := range []string{"/", "/npm/left", mirrorTarball("left")} {
		m.ask(what).exits(401).says("Www-Authenticate: Basic").never("left")
		m.ask(what, mirrorBearer+"x").exits(401)
		m.ask(what, "Authorization: fedcba9876543210").exits(401)
		m.ask(what, "Authorization: "+unnamed).exits(200)
		m.ask(what, mirrorBearer).exits(200)
	}
	for _, what := range []string{"/healthz", "/readyz", "/metrics"} {
		m.ask(what).exits(200).never("left")
	}
	w.write(file, unnamed)
	m.comesTo(401, "/npm/left", mirrorBearer)
	m.stop().ok().prints(`"client":"ci"`, `"client":"line 4"`).never(mirrorToken, unnamed)
}

func TestMirrorKeepsPrivatePackagesForTokens(t *testing.T) {
	w := newWorld(t)
	private := w.registry()
	w.npmrc("@acme:registry=" + private.URL)
	w.policy(`approval { reuse = "lockfile" }`) // so that a public package falls with a private one
	w.mirrorApproves(private.Publish(pkg{Name: "@acme/billing"}), w.publish("left"))
	w.serveMirror().ask(mirrorTarball("@acme/billing")).exits(401)
	m := w.serveMirror(append(w.mirrorTokens(), "--anonymous")...)
	m.ask(mirrorTarball("left")).exits(200)
	for _, what := range []string{"/npm/@acme%2fbilling", mirrorTarball("@acme/billing"), "/npm/repository/acme/@acme/billing/-/billing-1.0.0.tgz"} {
		m.ask(what).exits(401)
		m.ask(what, mirrorBearer).exits(200).says("Cache-Control: private")
	}
	m.ask("/npm/@acme/payroll", mirrorBearer).exits(403)
	m.settles()
	m.ask("/").exits(200).prints("left@1.0.0").never("billing", "payroll")
	m.ask("/", mirrorBearer).exits(200).prints("billing", "payroll")

	w.pg("revoke", "pkg:npm/%40acme/billing").ok()
	m.comesTo(403, "/npm/left").never("billing")
	m.ask("/npm/left", mirrorBearer).exits(403).prints("billing", "revoked")
	m.ask("/").exits(200).never("billing")
}

func TestMirrorKeepsASourceWithCredentialsForTokens(t *testing.T) {
	w := newWorld(t)
	w.npmrc(strings.TrimPrefix(w.public.URL, "http:") + "/:_authToken=hush")
	w.mirrorApproves(w.publish("left"))
	m := w.serveMirror(append(w.mirrorTokens(), "--anonymous")...)
	m.ask(mirrorTarball("left")).exits(401)
	m.ask("/npm/left", mirrorBearer).exits(200).never("hush")
}

func TestMirrorSpeaksHTTP(t *testing.T) {
	w := newWorld(t)
	noise := make([]byte, 2<<20) // too large to be held in memory
	rand.Read(noise)
	small, large := w.publish("small"), w.public.Publish(pkg{Name: "large", Files: map[string]string{"noise": string(noise)}})
	w.mirrorApproves(small, large)
	for _, m := range []*servedMirror{w.serveMirror(), w.serveMirror(w.mirrorCertificate()...)} {
		for _, p := range []*pkg{small, large} {
			file := mirrorTarball(p.Name)
			whole, part := m.ask(file).exits(200), m.ask(file, "Range: bytes=10-19").exits(206)
			head := m.ask("HEAD "+file).exits(200).says("Content-Length: ", `Etag: "sha512:`)
			if whole.stdout != string(p.Tarball) || part.stdout != string(p.Tarball[10:20]) || head.stdout != "" {
				t.Fatalf("%s%s has other bytes", m.url, file)
			}
			m.ask(file, "If-None-Match: "+regexp.MustCompile(`"sha512:\w+"`).FindString(whole.stderr)).exits(304)
			m.ask(file, `If-None-Match: "other"`).exits(200)
		}
		m.ask("/npm/small").exits(200).prints(m.url + mirrorTarball("small"))
		m.ask("PUT /npm/small").exits(403).prints("only hands packages out")
		for _, what := range []string{"/other", "/npmx/small", "/npm/", "/go/", "/deb/other.test/dists/stable/InRelease"} {
			m.ask(what).exits(404)
		}
	}
	w.serveMirror("--url", "https://packages.test/a/").ask("/npm/small").prints("https://packages.test/a" + mirrorTarball("small"))
}

func TestMirrorTakesANewCertificate(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"))
	m := w.serveMirror(w.mirrorCertificate()...)
	m.ask("/healthz").exits(200)
	w.mirrorCertificate() // which is then the only one that ask trusts
	m.comesTo(200, "/healthz")
}

// mirrorHoldsBack empties the store, and has the registry wait with each download until release is called.
func (w *world) mirrorHoldsBack() (arrived chan struct{}, release func()) {
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.public.Requests()
	arrived, released := make(chan struct{}, 100), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.Cleanup(release)
	w.public.Intercept(func(http.ResponseWriter, *http.Request) bool {
		arrived <- struct{}{}
		<-released
		return false
	})
	return arrived, release
}

func TestMirrorFetchesOnceAndFinishesBeforeItStops(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.mirrorApproves(left)
	arrived, release := w.mirrorHoldsBack()
	m := w.serveMirror()
	answers := make([]result, 20)
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() { answers[i] = m.ask(mirrorTarball("left")) })
	}
	w.eventually("all requests to wait", func() bool {
		return len(arrived) > 0 && strings.Contains(m.ask("/metrics").stdout, "provgate_requests_in_flight 20\n")
	})
	w.check(m.cmd.Process.Signal(syscall.SIGTERM))
	m.comesTo(0, "/readyz")
	release()
	asking.Wait()
	for _, answer := range answers {
		answer.exits(200).prints(string(left.Tarball))
	}
	if asked, log := w.public.Requests(), m.wait().ok().stdout; len(asked) != 1 || strings.Count(log, "\n") != len(answers) {
		t.Fatalf("the registry was asked for %q, and the log is:\n%s", asked, log)
	}
}

func TestMirrorVerifiesWhatItFetches(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"), w.publish("right"))
	w.pg("store", "gc", "--unused-for", "0s").ok()
	w.public.Publish(pkg{Name: "left", Files: map[string]string{"index.js": "altered"}})
	w.serveMirror().ask(mirrorTarball("left")).exits(403).prints("but the pin is")
	w.serveMirror("--offline").ask(mirrorTarball("right")).exits(502).prints("cannot be fetched now")
}

func TestMirrorFollowsApprovalsAndRevocations(t *testing.T) {
	w := newWorld(t)
	left := w.publish("left")
	w.mirrorApproves(left)
	project, everything := w.serveMirror(), w.serveMirror("--all")
	w.lock(left, w.publish("right"))
	for _, m := range []*servedMirror{project, everything} {
		m.ask(mirrorTarball("right")).exits(403)
		m.ask(mirrorTarball("left")).exits(200)
	}
	w.pg("approve", "--yes").ok()
	project.comesTo(200, mirrorTarball("right"))
	everything.comesTo(200, mirrorTarball("right"))
	w.pg("revoke", "pkg:npm/right").ok()
	project.comesTo(403, mirrorTarball("right")).prints("revoked")
	everything.comesTo(403, mirrorTarball("right")).prints("revoked")
	everything.ask(mirrorTarball("left")).exits(200)
	w.lock(left)
	project.comesTo(200, mirrorTarball("left"))
}

func TestMirrorStopsServingWhileTrustIsBroken(t *testing.T) {
	w := newWorld(t)
	w.mirrorApproves(w.publish("left"))
	m := w.serveMirror()
	m.ask("/readyz").exits(200)
	file := strings.TrimSpace(w.host("find", w.state, "-path", "*/metadata/timestamp.json").ok().stdout)
	signed := w.read(file)
	w.check(os.Chmod(file, 0o644))
	w.write(file, strings.Replace(signed, `"expires":`, `"altered":1,"expires":`, 1))
	m.comesTo(503, "/readyz")
	m.ask(mirrorTarball("left")).exits(503)
	m.ask("/healthz").exits(200)
	m.ask("/metrics").prints("provgate_ready 0")
	w.write(file, signed)
	m.comesTo(200, mirrorTarball("left"))
}

func TestMirrorReports(t *testing.T) {
	w := goWorld(t)
	left := w.publish("left")
	w.mirrorApproves(left)
	m := w.serveMirror()
	m.ask(mirrorTarball("left")).exits(200)
	m.ask("/npm/stranger").exits(403)
	m.ask("%3Cb%3E /npm/left").exits(403)
	m.ask("/go/lib.test/%3Cscript%3E%0A%22/@v/list")
	m.ask("A&B /npm/left").exits(403)
	m.settles()
	m.ask("/").exits(200).prints("left@1.0.0<td>pinned", "refused stranger", "A&amp;B").says("default-src 'none'").never("<script", "A&B")
	m.ask("POST /").exits(405)
	metrics := m.ask("/metrics").exits(200).never("left", "stranger").
		prints(`provgate_requests_total{ecosystem="npm",code="200"} 1`, `provgate_requests_total{ecosystem="npm",code="403"} 3`, "provgate_ready 1", "provgate_manifests 1")
	for line := range strings.Lines(metrics.stdout) {
		if !regexp.MustCompile(`^(# TYPE \w+ (counter|gauge)|\w+(\{\w+="\w*"(,\w+="\w*")*\})? \d+)\n$`).MatchString(line) {
			t.Errorf("%q is not in Prometheus's format", line)
		}
	}
	type entry struct {
		Path, PURL    string
		Status, Bytes int
	}
	var entries []entry
	for line := range strings.Lines(m.stop().ok().prints(`"reason":"refused stranger`).stdout) {
		entries = append(entries, entry{})
		w.check(json.Unmarshal([]byte(line), &entries[len(entries)-1]))
	}
	if len(entries) != 7 || !slices.Contains(entries, entry{mirrorTarball("left"), "pkg:npm/left@1.0.0", 200, len(left.Tarball)}) {
		t.Fatalf("the log has %+v", entries)
	}
}
