//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// behind is the same user, whose tools are set up for the mirror and for nothing else.
func (m *servedMirror) behind(env ...string) *world {
	c := *m.w
	c.env = append(append([]string{}, m.w.env...), env...)
	return &c
}

func TestApprovalBehindAMirrorUsesTheRealSources(t *testing.T) {
	testenv.Need(t, "npm")
	w, _ := cargoWorld(t, "left = '1'")
	private := w.registry()
	w.npmrc("@acme:registry=" + private.URL)
	w.env = append(w.env, "GOPROXY="+w.public.URL+reg.Proxy)
	w.public.Crate(release{Name: "left"})
	w.host("cargo", "generate-lockfile").ok()
	left := w.publish("left")
	w.mirrorApproves(left)
	m := w.serveMirror(append(w.mirrorTokens(), "--all", "--anonymous")...)
	m.ask("/npm/-/provgate/sources").exits(401).never("acme")

	w.public.Crate(release{Name: "right"})
	w.cargoProject("left = '1'\nright = '1'", "")
	w.host("cargo", "generate-lockfile").ok()
	w.goModule(".", w.public.Module(release{Name: "lib.test/right"}), "lib.test/right")
	billing := private.Publish(pkg{Name: "@acme/billing"})
	billing.URL = m.url + mirrorTarball(billing.Name)
	w.lock(left, w.publish("right"), billing)
	c := m.behind("GOPROXY="+m.url+"/go", "GONOPROXY=none", "GOSUMDB=off")
	c.write(w.home+"/.cargo/config.toml", w.pg("serve", "--print-config", "cargo", "--url", m.url).ok().stdout)
	settings := w.pg("serve", "--print-config", "npm", "--url", m.url).ok().stdout
	c.write(".npmrc", settings)
	c.write(w.home+"/.npmrc", settings)
	c.pg("approve", "--yes").fails().says("is a provgate mirror", "without a valid token").never("check the credentials")
	c.write(w.home+"/.npmrc", settings+strings.TrimPrefix(m.url, "http:")+"/npm/:_authToken="+mirrorToken+"\n")
	c.pg("approve", "--yes").ok()
	w.neverAsked(w.public, "billing")
	c.pg("why", "pkg:npm/right").ok().prints(w.public.URL)
	c.lock(left, billing)
	c.pg("run", "--", "true").ok().says("needs no signature")
	c.pg("why", "@acme/billing").ok().prints(private.URL)
	m.comesTo(200, mirrorTarball("right"))
	m.comesTo(200, "/go/lib.test/right/@v/v1.0.0.zip")
	m.comesTo(200, "/cargo/.crates/right/1.0.0/download")
	if log := m.stop().ok().stdout; strings.Contains(log, "billing") {
		t.Errorf("the mirror was asked for a package:\n%s", log)
	}
}

func TestUvLocksBehindAMirror(t *testing.T) {
	w := pythonWorld(t)
	w.public.Wheel(release{Name: "left-pad"})
	right := w.public.Wheel(release{Name: "right"})
	w.write("requirements.txt", hashed(right))
	w.pg("approve", "--yes").ok()
	w.host("rm", "requirements.txt").ok()
	w.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['left-pad']\n")
	w.host("uv", "lock").ok()
	w.pg("approve", "--yes").ok()
	m := w.serveMirror(append(w.mirrorTokens(), "--all")...)

	// As a proxy, the mirror leaves the lockfile as it would be without one.
	proxied := m.client("uv-proxy", ".config/uv/uv.toml", "pyproject.toml", "uv.lock")
	proxied.write("../.config/uv/uv.toml", strings.ReplaceAll(proxied.read("../.config/uv/uv.toml"), "$PROVGATE_TOKEN", mirrorToken))
	proxied.env = append(proxied.env, "UV_DEFAULT_INDEX="+w.public.URL+reg.Simple)
	w.public.Wheel(release{Name: "stranger"})
	proxied.host("sh", "-ec", "uv sync --locked; uv add right; cat uv.lock").ok().says("+ left-pad==1.0.0").prints(right.URL).never(m.url)
	proxied.host("uv", "add", "stranger").fails().says("no approved manifest pins it")
	w.neverAsked(w.public, "stranger")

	// An https address takes a certificate that names its host. Nothing is forwarded.
	secure := w.serveMirror(append(w.mirrorCertificate("files.test"), append(w.mirrorTokens(), "--all")...)...)
	tunnelled := secure.client("uv-proxy", "uv.toml", "pyproject.toml")
	tunnelled.env = append(tunnelled.env, "SSL_CERT_FILE="+w.root+"/cert.pem", "UV_HTTP_RETRIES=0")
	settings := tunnelled.read("../uv.toml")
	sync := func(host, token string) result {
		tunnelled.write("uv.toml", strings.ReplaceAll(settings, "$PROVGATE_TOKEN", token))
		tunnelled.write("uv.lock", strings.ReplaceAll(w.read("uv.lock"), `url = "`+w.public.URL, `url = "https://`+host))
		return tunnelled.host("uv", "sync", "--locked")
	}
	sync("other.test", mirrorToken).fails()
	sync("files.test", "wrong").fails()
	sync("files.test", mirrorToken).ok().says("+ left-pad==1.0.0")
	secure.stop().ok().prints("refused a tunnel to other.test", `"status":407`, `"purl":"pkg:pypi/left-pad@1.0.0`)

	// As an index, it is in the lockfile, which can still be approved.
	index := m.behind("UV_DEFAULT_INDEX=" + strings.Replace(m.url, "//", "//token:"+mirrorToken+"@", 1) + "/pypi/simple")
	index.host("sh", "-ec", "uv add right; uv sync --locked; cat uv.lock; rm -r .venv").ok().prints(m.url)
	w.pg("approve", "--yes").refused("if that is a provgate mirror, do not allow it")
	index.pg("approve", "--yes").ok()
	index.pg("why", "right").ok().prints(w.public.URL + reg.Simple)
	index.python("import left_pad, right").ok()
	m.stop().ok().prints(`"purl":"pkg:pypi/left-pad@1.0.0`)
}
