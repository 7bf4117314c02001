//go:build linux

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// The secret of every login here. A password has a $ in it, which is no variable.
const (
	loginToken    = "hush-token"
	loginPassword = "hush$word"
)

var loginIdent = base64.StdEncoding.EncodeToString([]byte("me:" + loginPassword))

// guardedRegistry has @acme/lib, for those who log in.
func (w *world) guardedRegistry() *reg.Registry {
	private := w.registry()
	private.Publish(pkg{Name: "@acme/lib"})
	private.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		header := r.Header.Get("Authorization")
		denied := header != "Bearer "+loginToken && header != "Basic "+loginIdent
		if denied {
			rw.WriteHeader(http.StatusUnauthorized)
		}
		return denied
	})
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"@acme/lib": "1.0.0"}}))
	return private
}

// useManager puts a release of a package manager on PATH, and returns its command.
func (w *world) useManager(release string) string {
	switch release {
	case "pnpm12":
		w.useNewerTools()
	case "yarn1":
		testenv.Need(w.T, release)
		found, _ := exec.LookPath(release)
		real, _ := filepath.EvalSymlinks(found)
		w.env[0] = strings.Replace(w.env[0], ":", ":"+filepath.Dir(real)+":", 1)
	case "yarn":
		testenv.Need(w.T, release)
		w.env = append(w.env, "YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1", "YARN_NODE_LINKER=node-modules", "YARN_ENABLE_TELEMETRY=false")
		w.env = append(w.env, "YARN_NPM_REGISTRY_SERVER="+w.public.URL)
	default:
		testenv.Need(w.T, release)
	}
	return strings.TrimRight(release, "12")
}

func (w *world) installNatively(tool string) {
	w.Helper()
	w.host("env", tool, "install").ok() // a shell would drop a variable with a / in its name
	w.host("sh", "-ec", "test -f node_modules/@acme/lib/index.js; rm -rf node_modules .yarn").ok()
}

// showHome prints every file of the user's that a sandbox with a grant for the home can read.
const showHome = `cd "$0"; cat .npmrc .yarnrc* .bunfig.toml .config/pnpm/* .config/.bunfig.toml key.pem app/.yarnrc.yml; env`

func (w *world) runsWithoutSeeingLogins() {
	w.Helper()
	w.pg("allow", "read:"+w.home).ok()
	w.run("sh", "-c", "cat node_modules/@acme/lib/index.js; "+showHome, w.home).ok().
		prints("@acme/lib@1.0.0", "fund=false").never("hush", loginIdent, "PRIVATE KEY")
	w.neverAsked(w.public, "acme")
}

func TestScopeSetWithPnpmConfigIsAskedOfItsRegistryAlone(t *testing.T) {
	w := newWorld(t)
	w.useNewerTools()
	private := w.guardedRegistry()
	w.host("sh", "-ec", `pnpm config set @acme:registry "$0"; pnpm config set "${0#http:}/:_authToken" `+loginToken, private.URL).ok()
	w.host("sh", "-ec", "cp -r . ../outside; cd ../outside; pnpm install").ok()
	// There is no lockfile yet to say that this is pnpm's project.
	w.pg("approve", "--yes", "--", "pnpm", "install").ok()
	w.host("diff", "pnpm-lock.yaml", "../outside/pnpm-lock.yaml").ok()
	w.sh("pnpm config get @acme:registry").ok().prints(private.URL)
	w.runsWithoutSeeingLogins()

	// Choosing another manager does not make the scope public.
	w.host("rm", "pnpm-lock.yaml").ok()
	w.lock(w.public.Publish(pkg{Name: "@acme/other"}))
	w.run("true").refused(private.URL + " owns that name")
	w.neverAsked(w.public, "acme")
}

func TestLoginsWhereJavaScriptManagersKeepThem(t *testing.T) {
	t.Parallel()
	const scope = "@acme:registry={url}\n"
	const berryScope = "npmScopes:\n  acme:\n    npmRegistryServer: {url}\n"
	type files = map[string]string
	for name, c := range map[string]struct {
		files files
		env   []string
	}{
		"npm/variable in a key":        {files{".npmrc": scope + "${PLACE}/:_authToken={token}"}, []string{"PLACE={place}"}},
		"npm/address in a variable":    {files{".npmrc": scope}, []string{"npm_config_{place}/:_authToken={token}"}},
		"pnpm12/address in a variable": {files{".npmrc": scope}, []string{"pnpm_config_{place}/:_authToken={token}"}},
		"pnpm/fallback":                {files{".npmrc": scope + "{place}/:_authToken=${UNSET:-{token}}"}, nil},
		"pnpm/no address":              {files{".npmrc": "registry={url}\n_auth={ident}"}, nil},
		"pnpm/rc":                      {files{".config/pnpm/rc": scope + "{place}/:_authToken={token}"}, nil},
		"pnpm12/scope's token": {
			files{".config/pnpm/auth.ini": scope + "{place}/:_authToken=other\n{place}/:@acme:_authToken={token}"}, nil,
		},
		"pnpm12/config.yaml": {
			files{".config/pnpm/config.yaml": "registries:\n  {url}/:\n    scopes: ['@acme']\n" +
				"_auth:\n  {url}/:\n    '@acme':\n      authToken:\n        {token}"}, nil,
		},
		"pnpm12/variable": {nil, []string{`pnpm_config__auth={"{url}":{"@acme":{"authToken":"{token}"}}}`}},
		"yarn1/yarnrc":    {files{".yarnrc": `"@acme:registry" "{url}"`, ".npmrc": "{place}/:_authToken={token}"}, nil},
		"yarn/ident":      {files{".yarnrc.yml": berryScope + "    npmAuthIdent: >-\n      me:" + loginPassword}, nil},
		"yarn/registries": {files{".yarnrc.yml": berryScope + "npmRegistries:\n  '{place}/': {npmAuthIdent: '{ident}'}"}, nil},
		"yarn/variables":  {nil, []string{"YARN_NPM_REGISTRY_SERVER={url}", "YARN_NPM_AUTH_TOKEN={token}"}},
		"yarn/project demands a login": {
			files{".yarnrc.yml": berryScope + "    npmAuthToken: {token}",
				"app/.yarnrc.yml": berryScope + "    npmAlwaysAuth: true\n    npmAuthToken: ${ACME:-none}"},
			[]string{"ACME={token}"},
		},
		"bun/variables": {nil, []string{"BUN_CONFIG_REGISTRY={url}", "BUN_CONFIG_TOKEN={token}"}},
		"bun/XDG": {
			files{".config/.bunfig.toml": "[install.scopes]\nacme = {url = '{url}', username = 'me', password = '" + loginPassword + "'}"},
			[]string{"XDG_CONFIG_HOME={home}/.config", "BUN_CONFIG_REGISTRY={public}"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			release, _, _ := strings.Cut(name, "/")
			tool := w.useManager(release)
			private := w.guardedRegistry()
			fill := strings.NewReplacer(
				"{url}", private.URL, "{place}", strings.TrimPrefix(private.URL, "http:"), "{token}", loginToken,
				"{ident}", loginIdent, "{home}", w.home, "{public}", w.public.URL,
			).Replace
			for file, content := range c.files {
				if file == ".npmrc" {
					w.npmrc(fill(content))
				} else {
					w.write(w.home+"/"+file, fill(content)+"\n")
				}
			}
			for _, variable := range c.env {
				w.env = append(w.env, fill(variable))
			}
			w.installNatively(tool)
			w.runsWithoutSeeingLogins()
		})
	}
}

func TestTwoScopesOfOneRegistryKeepTheirOwnTokens(t *testing.T) {
	w := newWorld(t)
	tool := w.useManager("pnpm12")
	private := w.registry()
	private.Publish(pkg{Name: "@acme/lib"})
	private.Publish(pkg{Name: "@acme-labs/lib"})
	private.Intercept(func(rw http.ResponseWriter, r *http.Request) bool {
		denied := r.Header.Get("Authorization") != "Bearer hush"+strings.Split(r.URL.Path, "/")[1]
		if denied {
			rw.WriteHeader(http.StatusForbidden)
		}
		return denied
	})
	var lines []string
	for _, scope := range []string{"@acme", "@acme-labs"} {
		lines = append(lines, scope+":registry="+private.URL, strings.TrimPrefix(private.URL, "http:")+"/:"+scope+":_authToken=hush"+scope)
	}
	w.npmrc(lines...)
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"@acme/lib": "1.0.0", "@acme-labs/lib": "1.0.0"}}))
	w.installNatively(tool)
	w.runsWithoutSeeingLogins()
}

func TestScopeAndDefaultRegistryOnOneHost(t *testing.T) {
	w := newWorld(t)
	tool := w.useManager("yarn1")
	private := w.registry()
	paths := http.NewServeMux()
	paths.Handle("/own/", http.StripPrefix("/own", private))
	paths.Handle("/all/", http.StripPrefix("/all", w.public))
	host := httptest.NewServer(paths)
	defer host.Close()
	private.Publish(pkg{Name: "@acme/lib", Dist: JSON{"tarball": host.URL + "/own/@acme/lib/-/lib-1.0.0.tgz"}})
	w.public.Publish(pkg{Name: "left", Dist: JSON{"tarball": host.URL + "/all/left/-/left-1.0.0.tgz"}})
	w.npmrc("registry="+host.URL+"/all", "@acme:registry="+host.URL+"/own")
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"@acme/lib": "1.0.0", "left": "1.0.0"}}))
	w.installNatively(tool)
	w.runsWithoutSeeingLogins()
	w.neverAsked(private, "left")
}

func TestUnsetVariableSendsNoNameToAnotherRegistry(t *testing.T) {
	w := newWorld(t)
	w.useManager("pnpm")
	private := w.guardedRegistry()
	w.npmrc("@acme:registry="+private.URL, strings.TrimPrefix(private.URL, "http:")+"/:_authToken=${ACME}")
	w.host("sh", "-ec", "ACME="+loginToken+" pnpm install; rm -r node_modules").ok()
	w.run("true").exits(125).says("denied access (401)")
	w.npmrc("registry=${UNSET}")
	w.pg("run", "--offline", "--approve", "--", "true").exits(125).says("its registry is a variable that is not set")
	w.neverAsked(w.public, "acme")
}

func TestBerryInsideLocksAScopeAsItDoesOutside(t *testing.T) {
	w := newWorld(t)
	w.useManager("yarn")
	private := w.guardedRegistry()
	w.write(w.home+"/.yarnrc.yml", "npmScopes:\n  acme:\n    npmRegistryServer: "+private.URL+
		"\n    npmAuthToken: "+loginToken+"\n")
	w.host("sh", "-ec", "cp -r . ../outside; cd ../outside; yarn install").ok()
	w.pg("approve", "--yes", "--", "yarn", "install").ok()
	w.host("diff", "yarn.lock", "../outside/yarn.lock").ok()
	w.neverAsked(w.public, "acme")
}

// certifiedRegistry serves @acme/lib to holders of cert.pem and key.pem in the home. That certificate is also its own, and its CA.
func (w *world) certifiedRegistry() string {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "acme"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	w.check(err)
	encoded, _ := x509.MarshalPKCS8PrivateKey(key)
	w.write(w.home+"/cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	w.write(w.home+"/key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	private := w.registry()
	server := httptest.NewUnstartedServer(private)
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, ClientAuth: tls.RequireAnyClientCert,
	}
	server.StartTLS()
	w.Cleanup(server.Close)
	private.Publish(pkg{Name: "@acme/lib", Dist: JSON{"tarball": server.URL + "/@acme/lib/-/lib-1.0.0.tgz"}})
	w.write("package.json", reg.Encode(JSON{"name": "app", "dependencies": JSON{"@acme/lib": "1.0.0"}}))
	return server.URL
}

func TestClientCertificateOfAnNpmRegistry(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"npm", "yarn"} {
		t.Run(tool, func(t *testing.T) {
			w := newWorld(t)
			w.useManager(tool)
			address := w.certifiedRegistry()
			place := strings.TrimPrefix(address, "https:")
			if tool == "npm" {
				w.npmrc("@acme:registry="+address, "cafile="+w.home+"/cert.pem",
					place+"/:certfile="+w.home+"/cert.pem", place+"/:keyfile="+w.home+"/key.pem")
			} else {
				w.write(w.home+"/.yarnrc.yml", "npmScopes: {acme: {npmRegistryServer: '"+address+"'}}\n"+
					"networkSettings:\n  '127.0.0.*': {httpsCaFilePath: cert.pem, httpsCertFilePath: cert.pem, httpsKeyFilePath: key.pem}\n")
			}
			w.installNatively(tool)
			w.runsWithoutSeeingLogins()
		})
	}
}

func TestNpmSettingsThatAreNotUsedAreNamed(t *testing.T) {
	w := newWorld(t)
	w.lock(w.publish("left"))
	w.npmrc("strict-ssl=false", "//npm.acme.test/:tokenHelper=/usr/bin/false")
	w.write(".npmrc", "//npm.acme.test/:_authToken=${TOKEN}\n")
	w.pg("approve", "--yes").ok().
		says("tokenHelper in your npm configuration is not used", "turns certificate checks off", "in the project's .npmrc are not used")
}

func TestNpmrcInUTF16IsReadAndHidden(t *testing.T) {
	w := newWorld(t)
	private := w.guardedRegistry()
	w.npmrc("@acme:registry="+private.URL, strings.TrimPrefix(private.URL, "http:")+"/:_authToken="+loginToken)
	w.installNatively(w.useManager("npm"))
	w.write(w.home+"/.npmrc", "\xff\xfe"+strings.Join(strings.Split(w.read(w.home+"/.npmrc"), ""), "\x00")+"\x00")
	w.runsWithoutSeeingLogins()
}
