//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/testenv"
	reg "github.com/provgate/provgate/internal/testregistry"
)

// These are the places where go, cargo, Maven and Gradle keep registries, logins and proxies.

func demandHeader(r *reg.Registry, name, value string) {
	r.Intercept(func(rw http.ResponseWriter, request *http.Request) bool {
		if request.Header.Get(name) == value {
			return false
		}
		rw.Header().Set("WWW-Authenticate", `Basic realm="acme"`)
		rw.WriteHeader(http.StatusUnauthorized)
		return true
	})
}

// proxyTo is a web proxy with a login, behind which every host is that registry.
func (w *world) proxyTo(r *reg.Registry) *url.URL {
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Proxy-Authorization") != ecosystem.Basic("me", "hush") {
			rw.Header().Set("Proxy-Authenticate", `Basic realm="acme"`)
			rw.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		r.ServeHTTP(rw, request)
	}))
	w.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	w.check(err)
	return address
}

// hidesLoginsIn grants a folder of the home, and looks through it.
func (w *world) hidesLoginsIn(folder string, secrets ...string) {
	w.Helper()
	w.write(w.home+"/other/README", "")
	w.pg("-C", w.home+"/other", "allow", "read:"+w.home+"/"+folder).ok()
	w.pg("-C", w.home+"/other", "run", "--", "sh", "-c", `cat "$0"/*.*ml`, w.home+"/"+folder).ok().never(secrets...)
}

func TestGoAuthChoosesTheLoginsForAPrivateProxy(t *testing.T) {
	w := newWorld(t)
	a := w.api()
	a.Handle(reg.Proxy+"/", w.public)
	demandHeader(w.public, "Authorization", ecosystem.Basic("me", "hush"))
	w.goModule(".", w.public.Module(release{Name: "generated.test/api"}), "generated.test/api")
	w.write(w.home+"/.netrc", "machine localhost:"+a.port+" login me password hush\n")
	w.env = append(w.env, "GOPROXY="+a.URL+reg.Proxy, "GONOSUMDB=generated.test", "SSL_CERT_FILE="+a.ca, "GOFLAGS=-modcacherw", "GOAUTH=off")
	w.host("go", "mod", "download").exits(1).says("401")
	w.run("true").exits(125).says("denied access (401)")

	w.env = append(w.env, "GOAUTH=netrc;true hush")
	w.host("go", "mod", "download").ok()
	w.run("go", "list", "generated.test/api").ok().says("GOAUTH names a command").never("hush")
}

func TestAModuleThatOnlyVendorHasIsExplainedOnce(t *testing.T) {
	w := goWorld(t)
	w.goModule(".", w.public.Module(release{Name: "lib.test/left"}), "lib.test/left")
	w.host("go", "mod", "vendor").ok()
	w.public.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.WriteHeader(http.StatusGone)
		return true
	})
	w.host("go", "list", "-deps", ".").ok().prints("lib.test/left")
	refusal := w.run("go", "list", "-deps", ".").refused("lib.test/left@v1.0.0", "the copy in vendor/ cannot stand in").never("who changed")
	if strings.Count(refusal.stderr, "refused") != 1 {
		refusal.fail("want one refusal")
	}

	w.host("mv", "vendor/lib.test/left", "FOLDER").ok()
	w.write("FOLDER/go.mod", "module lib.test/left\n\ngo 1.21\n")
	refusal.followHint("to keep the copy as the project's own code, move it to a folder with a go.mod, then")
	w.run("go", "list", "-deps", ".").ok().prints("lib.test/left")
}

// cargoDemands makes a registry one that wants a token for everything, as cargo asks for it.
func cargoDemands(r *reg.Registry, token string) {
	config := string(r.Get(reg.Sparse + "/config.json"))
	r.Put(reg.Sparse+"/config.json", []byte(strings.Replace(config, "{", `{"auth-required":true,`, 1)))
	demandHeader(r, "Authorization", token)
}

func TestCargoTokenGoesByTheNameOfAProjectsRegistry(t *testing.T) {
	w, _ := cargoWorld(t, "acme-auth = { version = '1', registry = 'our-crates' }")
	private := w.registry()
	private.Crate(release{Name: "acme-auth"})
	private.Crate(release{Name: "acme-auth", Version: "1.0.1"})
	cargoDemands(private, "Bearer hush")
	w.write(".cargo/config.toml",
		"[registries.our-crates]\nindex = 'sparse+"+private.URL+reg.Sparse+"/'\ncredential-provider = 'cargo:token'\n")
	w.env = append(w.env, "CARGO_REGISTRIES_OUR_CRATES_TOKEN=Bearer hush")
	w.host("cargo", "fetch").ok()
	private.Requests()
	grant := "source:cargo/our-crates:acme-auth=" + private.URL + reg.Sparse
	w.run("true").refused("only the project declares it", "our-crates")
	w.neverAsked(private, "/")
	w.pg("allow", grant).ok()
	w.sh("cargo tree --locked && env").ok().prints("acme-auth v1.0.1").never("hush")
}

func TestCargoRegistriesOnOneHostHaveTheirOwnTokens(t *testing.T) {
	w, private := cargoWorld(t, "acme-auth = { version = '1', registry = 'second' }")
	private.Crate(release{Name: "acme-auth"})
	cargoDemands(private, "two")
	w.env = append(w.env, "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:libsecret cargo:token",
		"CARGO_REGISTRIES_FIRST_INDEX=sparse+"+private.URL+"/first/", "CARGO_REGISTRIES_FIRST_TOKEN=one",
		"CARGO_REGISTRIES_ACME_INDEX=ssh://git.acme.test/index",
		"CARGO_REGISTRIES_SECOND_INDEX=sparse+"+private.URL+reg.Sparse+"/", "CARGO_REGISTRIES_SECOND_TOKEN=two")
	w.host("cargo", "fetch").ok()
	w.run("true").ok().says("a credential provider in your cargo configuration is not run", "the registry acme", "a git repository")
}

func TestCargoFollowsReplacementsThroughItsProxy(t *testing.T) {
	w, _ := cargoWorld(t, "left = '1'")
	w.public.Crate(release{Name: "left"})
	w.write(w.home+"/.cargo/config.toml", fmt.Sprintf(`http.proxy = 'http://me:hush@%s'
		source.crates-io.replace-with = 'team'
		source.team = { registry = 'sparse+http://team.acme.test/', replace-with = 'company' }
		source.company.registry = 'sparse+http://crates.acme.test%s/'`, w.proxyTo(w.public).Host, reg.Sparse))
	w.host("cargo", "generate-lockfile").ok()
	w.run("true").ok().says("+ left@1.0.0")
	w.hidesLoginsIn(".cargo", "hush")
}

func (w *world) mavenSettings(mirror, more string) {
	w.write(w.home+"/.m2/settings.xml",
		"<settings><mirrors><mirror><id>ours</id><mirrorOf>central</mirrorOf><url>"+
			mirror+reg.Maven+"</url></mirror></mirrors>"+more+"</settings>")
}

// mavenNatively leaves Java's home, which does not follow HOME, out of it.
func (w *world) mavenNatively(args ...string) result {
	w.Helper()
	return w.host("env", append([]string{"MAVEN_OPTS=-Duser.home=" + w.home, "mvn", "-B"}, args...)...)
}

func TestMavenUsesItsProxyAndNamesEncryptedPasswords(t *testing.T) {
	w := mavenWorld(t, "mvn")
	w.public.POM(release{Name: "org.left/base"}, "pom")
	w.inherit("org.left", "1.0", "")
	demandHeader(w.public, "Authorization", ecosystem.Basic("me", "hush"))
	encrypt := func(option, password string) string {
		return strings.Trim(strings.ReplaceAll(w.mavenNatively(option, password).ok().stdout, "\x1b[0m", ""), "\n")
	}
	master := encrypt("--encrypt-master-password", "master")
	w.write(w.home+"/.m2/settings-security.xml", "<settingsSecurity><master>"+master+"</master></settingsSecurity>")
	login := "<username>me</username><password>" + encrypt("--encrypt-password", "hush") + "</password>"
	proxy := w.proxyTo(w.public)
	useLogin := func(login string) {
		w.mavenSettings("http://maven.acme.test", "<servers><server><id>ours</id>"+login+"</server></servers><proxies>"+
			"<proxy><id>old</id><active>false</active><host>old.acme.test</host></proxy>"+
			"<proxy><id>new</id><host>"+proxy.Hostname()+"</host><port>"+proxy.Port()+"</port>"+login+"</proxy></proxies>")
	}
	useLogin(login)
	w.mavenNatively("validate").ok()
	w.hidesLoginsIn(".m2", master, login)
	w.pg("approve", "--yes", "--", "mvn", "-B", "validate").
		says("the encrypted password of the server ours is seen and not used", "${env.NAME}").never("+ org.left/base@1.0")

	useLogin("<username>me</username><password>${env.OURS}</password>")
	w.env = append(w.env, "OURS=hush")
	w.pg("approve", "--yes", "--", "mvn", "-B", "validate").ok().says("+ org.left/base@1.0")
}

func headerServer(id, name, value string) string {
	return fmt.Sprintf("<servers><server><id>%s</id><configuration><httpHeaders><property><name>%s</name><value>%s</value></property>"+
		"</httpHeaders></configuration></server></servers>", id, name, value)
}

func TestMavenLoginGoesByTheIdOfAPOMsRepository(t *testing.T) {
	w := mavenWorld(t, "mvn")
	private := w.registry()
	private.POM(release{Name: "com.acme/base"}, "pom")
	demandHeader(private, "Private-Token", "hush")
	w.inherit("com.acme", "1.0", "<repositories><repository><id>acme</id><url>"+private.URL+reg.Maven+"</url></repository></repositories>")
	w.mavenSettings(w.public.URL, headerServer("acme", "Private-Token", "${env.ACME_TOKEN}"))
	w.env = append(w.env, "ACME_TOKEN=hush")
	w.mavenNatively("validate").ok()
	private.Requests()
	w.run(validate...).refused("nothing states which names each owns", "source:maven/acme:")
	w.neverAsked(private, "/")
	w.pg("allow", "source:maven/acme:com.acme*="+private.URL+reg.Maven).ok()
	w.pg("approve", "--yes", "--", "mvn", "-B", "validate").ok().says("+ com.acme/base@1.0")
}

func TestMavenSendsAServersHeadersAndNamesUnusedOptions(t *testing.T) {
	w := mavenWorld(t, "mvn")
	pom := w.public.POM(release{Name: "org.left/base"}, "pom")
	w.inherit("org.left", "1.0", "")
	demandHeader(w.public, "Job-Token", "hush")
	w.mavenSettings(w.public.URL, headerServer("ours", "Job-Token", "hush"))
	w.mavenNatively("validate").ok()
	w.env = append(w.env, "MAVEN_OPTS=-Djavax.net.ssl.keyStore=own.p12")
	w.pg("approve", "--yes", "--", "curl", "-sSfo", "/dev/null", pom.URL).ok().
		says("+ org.left/base@1.0", "ssl.keyStore in MAVEN_OPTS is not used").never("hush")
}

func TestGradlePropertiesGiveAProxyAndALogin(t *testing.T) {
	testenv.Need(t, "gradle", "curl")
	w := newWorld(t)
	jar := w.public.POM(release{Name: "com.acme/lib"}, "jar")
	demandHeader(w.public, "Authorization", ecosystem.Basic("me", "hu:sh"))
	proxy := w.proxyTo(w.public)
	const repository = "http://maven.acme.test"
	w.write(w.home+"/.gradle/gradle.properties", fmt.Sprintf("# ours\r\nacmeUsername = me\r\nacmePassword=hu\\:sh\r\n"+
		"%[1]sHost=%[2]s\r\n%[1]sPort=%[3]s\r\n%[1]sUser=me\r\n%[1]sPassword=hush\r\n", "systemProp.http.proxy", proxy.Hostname(), proxy.Port()))
	w.write(w.home+"/.gradle/init.d/ours.gradle", "allprojects { repositories {} }\n")
	w.write("build.gradle", `repositories { maven { name = "acme"; url = "`+repository+reg.Maven+`"
			allowInsecureProtocol = true; credentials(PasswordCredentials) } }
		configurations { used }
		dependencies { used "com.acme:lib:1.0" }
		println configurations.used.files`)
	w.write("gradle.properties", "org.gradle.jvmargs="+briefJVM)
	w.host("env", "GRADLE_OPTS="+briefJVM, "gradle", "--no-daemon", "--gradle-user-home", w.home+"/.gradle", "-q", "help").ok().prints("lib-1.0.jar")
	w.pg("allow", "source:maven/acme:com.acme*="+repository+reg.Maven).ok()
	w.pg("approve", "--yes", "--", "curl", "-sSfo", "/dev/null", strings.Replace(jar.URL, w.public.URL, repository, 1)).ok().
		says("+ com.acme/lib@1.0", "ours.gradle are not used")
}
