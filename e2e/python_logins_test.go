//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

const (
	indexPassword = "hush-hush"
	appProject    = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.9'\n"
	pipDownload   = "pip download -q --no-input --no-cache-dir --disable-pip-version-check -d ../downloads -r requirements.txt"
)

// turnsAway answers 401 unless a request has that login.
func turnsAway(rw http.ResponseWriter, r *http.Request, user, password string) bool {
	if gotUser, gotPassword, _ := r.BasicAuth(); gotUser == user && gotPassword == password {
		return false
	}
	rw.Header().Set("WWW-Authenticate", `Basic realm="index"`)
	rw.WriteHeader(http.StatusUnauthorized)
	return true
}

// indexWithLogin has acme-auth, for the user me alone.
func (w *world) indexWithLogin() (*reg.Registry, *release) {
	private := w.registry()
	private.Intercept(func(rw http.ResponseWriter, r *http.Request) bool { return turnsAway(rw, r, "me", indexPassword) })
	return private, private.Wheel(release{Name: "acme-auth"})
}

func (w *world) natively(script string) { w.Helper(); w.host("sh", "-ec", script).ok() }

// seesNoLogin imports acme-auth in a sandbox that may read the whole home, and looks there for a secret.
func (w *world) seesNoLogin(secret string) {
	w.Helper()
	w.write(w.home+"/.config/shown", "the home is shown")
	w.pg("allow", "read:"+w.home).ok()
	w.sh("python -c 'import acme_auth' && env && cat ~/.config/shown; cat ~/.netrc ~/*.pem ~/.config/*/* ~/.local/share/uv/*/*; true").ok().
		prints("VIRTUAL_ENV", "the home is shown").never(secret)
}

func uvProjectAt(name, index string) string {
	return appProject + "dependencies = ['acme-auth']\n[tool.uv.sources]\nacme-auth = {index = '" + name + "'}\n" +
		"[[tool.uv.index]]\nname = '" + name + "'\nurl = '" + index + "/'\nexplicit = true\nauthenticate = 'always'\n"
}

func TestPythonNetrcCoversAnIndexOnAPort(t *testing.T) {
	w := pythonWorld(t)
	private, p := w.indexWithLogin()
	w.env = append(w.env, "PIP_INDEX_URL="+private.URL+reg.Simple)
	w.write("requirements.txt", hashed(p))
	w.write(w.home+"/.netrc", "machine 127.0.0.1 login me password "+indexPassword+"\n")
	w.natively(pipDownload)
	w.seesNoLogin(indexPassword)
}

func TestPythonLoginGoesToThePolicysSourceOfItsName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ tool, variable, authFile string }{
		"uv":        {tool: "uv", variable: "UV_INDEX_ACME_CORP"},
		"poetry":    {tool: "poetry", variable: "POETRY_HTTP_BASIC_ACME_CORP"},
		"auth.toml": {tool: "poetry", authFile: "\ufeff[http-basic.acme_corp]\r\nusername = 'me'\r\npassword = '" + indexPassword + "'\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := pythonWorld(t)
			testenv.Need(t, c.tool)
			private, _ := w.indexWithLogin()
			index := private.URL + reg.Simple
			w.env = append(w.env, "POETRY_KEYRING_ENABLED=false")
			if c.variable != "" {
				w.env = append(w.env, c.variable+"_USERNAME=me", c.variable+"_PASSWORD="+indexPassword)
			} else {
				w.write(w.home+"/.config/pypoetry/auth.toml", strings.TrimPrefix(c.authFile, "\ufeff"))
			}
			w.write("pyproject.toml", uvProjectAt("acme_corp", index))
			if c.tool == "poetry" {
				w.write("pyproject.toml", appProject+"dependencies = ['acme-auth']\n[[tool.poetry.source]]\nname = 'acme_corp'\nurl = '"+index+"'\n")
			}
			w.natively(c.tool + " lock")
			w.write(w.home+"/.config/pypoetry/auth.toml", c.authFile)
			private.Requests()
			refusal := w.python("").refused("only the project declares it", "the grant sends it your login", "source:pypi/acme-corp:")
			w.neverAsked(private, "acme")
			refusal.followHint("to allow it")
			w.seesNoLogin(indexPassword)
			if c.tool == "uv" {
				w.sh("uv sync --reinstall --no-cache").ok()
			}
		})
	}
}

func TestPythonProjectCannotRedirectANamedLogin(t *testing.T) {
	w := pythonWorld(t)
	private, _ := w.indexWithLogin()
	theirs := w.registry()
	p := theirs.Wheel(release{Name: "left"})
	theirs.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("a login was sent")
		}
		return false
	})
	index := theirs.URL + reg.Simple
	w.env = append(w.env, "UV_INDEX_ACME_CORP_PASSWORD="+indexPassword, "POETRY_HTTP_BASIC_ACME_CORP_PASSWORD="+indexPassword)
	w.pg("allow", "source:pypi/acme-corp:acme-*="+private.URL+reg.Simple).ok()
	w.write("pyproject.toml", appProject+fmt.Sprintf("[[tool.uv.index]]\nname = 'Acme.Corp'\nurl = %q\n", index)+
		fmt.Sprintf("[[tool.poetry.source]]\nname = 'acme-corp'\nurl = %q\n", index))
	w.write("requirements.txt", "-i "+index+"\n"+hashed(p))
	w.python("").refused("only the project declares it", "source:pypi/acme-corp:*="+index)
	w.pg("allow", "source:pypi/acme-corp:*="+index).exits(125).says(`source "acme-corp" is already`)
	w.pg("allow", "source:pypi/acme.corp:*="+index).exits(125).says(`source "acme-corp" is already`)
	// A source with no name of its own is called after its host, which might be acme.corp.
	w.env = append(w.env, "PROVGATE_HOME="+w.root+"/second")
	w.pg("allow", "source:pypi/acme.corp:*="+index).ok()
	w.python("import left").ok()
}

func TestPythonDenialOffersToNameTheSource(t *testing.T) {
	w := pythonWorld(t)
	private, _ := w.indexWithLogin()
	w.env = append(w.env, "UV_INDEX_CORP_USERNAME=me", "UV_INDEX_CORP_PASSWORD="+indexPassword)
	w.write("pyproject.toml", uvProjectAt("corp", private.URL+reg.Simple))
	w.natively("uv lock")
	w.pg("allow", "source:pypi:acme-*="+private.URL+reg.Simple).ok()
	w.python("").exits(125).says("401", "source:pypi/corp:acme-*=").followHint("to allow it")
	w.python("import acme_auth").ok()
}

func TestPythonLoginFromUVsStore(t *testing.T) {
	w := pythonWorld(t)
	private, _ := w.indexWithLogin()
	w.env = append(w.env, "UV_DEFAULT_INDEX="+private.URL+reg.Simple)
	w.write("pyproject.toml", appProject+"dependencies = ['acme-auth']\n")
	w.natively("uv auth login $UV_DEFAULT_INDEX --username me --password " + indexPassword + "; uv lock")
	w.seesNoLogin(indexPassword)
}

func TestPythonIndexInUVsTableForPip(t *testing.T) {
	w := pythonWorld(t)
	private, p := w.indexWithLogin()
	w.env = w.env[:len(w.env)-2] // no index in a variable
	// Were the table missed, this proxy would keep the name from the public index.
	w.env = append(w.env, "HTTPS_PROXY="+w.public.URL)
	index := strings.Replace(private.URL, "//", "//me:"+indexPassword+"@", 1) + reg.Simple
	w.write(w.home+"/.config/uv/uv.toml", "[pip]\nindex-url = '"+index+"'\n")
	w.write("requirements.txt", hashed(p))
	w.natively("uv pip install --target ../target -r requirements.txt")
	w.seesNoLogin(indexPassword)
}

// indexWithClientCertificate serves the public registry to the holder of ~/client.pem, and puts its own certificate in ~/ca.crt.
func (w *world) indexWithClientCertificate() string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.check(err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	w.check(err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	w.write(w.home+"/client.pem", encode("CERTIFICATE", certificate)+encode("PRIVATE KEY", private))
	server := httptest.NewUnstartedServer(w.public)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	w.Cleanup(server.Close)
	w.write(w.home+"/ca.crt", encode("CERTIFICATE", server.Certificate().Raw))
	return server.URL + reg.Simple
}

func TestPythonClientCertificates(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"pip", "uv", "poetry"} {
		t.Run(tool, func(t *testing.T) {
			w := pythonWorld(t)
			testenv.Need(t, tool)
			index := w.indexWithClientCertificate()
			p := w.public.Wheel(release{Name: "acme-auth"})
			project := appProject + "dependencies = ['acme-auth']\n"
			switch tool {
			case "pip":
				w.env = append(w.env, "PIP_INDEX_URL="+index)
				w.write(w.home+"/.config/pip/pip.conf", "[global]\ncert = ~/ca.crt\nclient-cert = ~/client.pem\n")
				w.write("requirements.txt", hashed(p))
				w.natively(pipDownload)
			case "uv":
				w.env = append(w.env, "UV_DEFAULT_INDEX="+index, "SSL_CERT_FILE="+w.home+"/ca.crt", "SSL_CLIENT_CERT="+w.home+"/client.pem")
				w.write("pyproject.toml", project)
				// uv takes no CA's certificate for a server's own, which the test server's is.
				w.natively("uv lock --allow-insecure-host 127.0.0.1")
			case "poetry":
				w.env = append(w.env, "POETRY_KEYRING_ENABLED=false", "POETRY_REPOSITORIES_CORP_URL="+index)
				w.write(w.home+"/.config/pypoetry/auth.toml",
					fmt.Sprintf("[certificates.corp]\ncert = '%s/ca.crt'\nclient-cert = '%[1]s/client.pem'\n", w.home))
				w.write("pyproject.toml", project+"[[tool.poetry.source]]\nname = 'corp'\nurl = '"+index+"'\n")
				w.natively("poetry lock")
				w.pg("allow", "source:pypi:*="+index).ok()
			}
			w.seesNoLogin("PRIVATE KEY")
		})
	}
}

func TestPythonSettingsThatAreNotUsedAreNamed(t *testing.T) {
	w := pythonWorld(t)
	w.env = append(w.env, "PIP_KEYRING_PROVIDER=subprocess", "UV_FIND_LINKS=wheels", "SSL_CLIENT_CERT="+w.home+"/absent.pem")
	w.write(w.home+"/.config/uv/uv.toml", "allow-insecure-host = ['index.test']\n")
	w.write(w.home+"/.config/pypoetry/auth.toml", "[http-basic.corp]\nusername = 'me'\n[certificates.corp]\ncert = false\n")
	w.write("requirements.txt", hashed(w.public.Wheel(release{Name: "left"})))
	approval := w.python("import left").ok()
	for _, setting := range []string{
		"pip's keyring-provider", "UV_FIND_LINKS", "SSL_CLIENT_CERT", "uv's allow-insecure-host", "Poetry's keyring for corp",
		"Poetry's cert = false for corp",
	} {
		approval.says(setting + " was seen and not used")
	}
}
