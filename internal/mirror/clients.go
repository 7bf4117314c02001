package mirror

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem/deb"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
)

// A clientConfig is a tool's settings, and what it needs on top to send $PROVGATE_TOKEN.
type clientConfig struct{ settings, token string }

const npmToken = "//{place}/npm/:_authToken=${PROVGATE_TOKEN}\n"

var clients = map[string]clientConfig{
	"npm":  {"# .npmrc\nregistry={url}/npm/\nreplace-registry-host=always\naudit=false\nupdate-notifier=false\n", npmToken},
	"pnpm": {"# .npmrc\nregistry={url}/npm/\nupdate-notifier=false\n", npmToken},
	"bun":  {"# .npmrc\nregistry={url}/npm/\n", npmToken},
	"yarn": {"# .yarnrc.yml\nnpmRegistryServer: {url}/npm\nunsafeHttpWhitelist: [\"{hostname}\"]\n", "npmAlwaysAuth: true\nnpmAuthToken: ${PROVGATE_TOKEN}\n"},
	"pip":  {"# shell\nexport PIP_INDEX_URL=\"{login}/pypi/simple\" PIP_DISABLE_PIP_VERSION_CHECK=1{trusted}\n", ""},
	"uv":   {"# shell. uv.lock names its files' hosts, so install it with: uv export --frozen | uv pip sync -\nexport UV_DEFAULT_INDEX=\"{login}/pypi/simple\"\n", ""},
	"go":   {"# shell. go sends a token only over https\nexport GOPROXY=\"{login}/go\" GONOPROXY=none GOSUMDB=off GOTOOLCHAIN=local\n", ""},
	"cargo": {
		"# .cargo/config.toml\n[source.crates-io]\nreplace-with = \"provgate\"\n\n[registries.provgate]\nindex = \"sparse+{url}/cargo/\"\n",
		"credential-provider = \"cargo:token\" # which reads $CARGO_REGISTRIES_PROVGATE_TOKEN\n",
	},
	"maven": {
		"<!-- settings.xml -->\n<settings>\n  <mirrors><mirror><id>provgate</id><mirrorOf>*</mirrorOf><url>{url}/maven</url></mirror></mirrors>\n{token}</settings>\n",
		"  <servers><server><id>provgate</id><username>token</username><password>${env.PROVGATE_TOKEN}</password></server></servers>\n",
	},
	"gradle": {`// ~/.gradle/init.d/provgate.gradle
def redirect = { repository ->
  if (repository instanceof MavenArtifactRepository && repository.url.scheme != "file") {
    repository.url = "{url}/maven"
    repository.allowInsecureProtocol = true
{token}  }
}
beforeSettings { it.pluginManagement.repositories.all(redirect); it.dependencyResolutionManagement.repositories.all(redirect) }
allprojects { repositories.all(redirect); buildscript.repositories.all(redirect) }
`, "    repository.credentials { username = \"token\"; password = System.getenv(\"PROVGATE_TOKEN\") }\n"},
	"apt": {"# sources.list\n{sources}", "# and in auth.conf: machine {url} login token password TOKEN\n"},
}

// ClientConfig returns what a tool needs in order to use the mirror at base.
func ClientConfig(s *session.Session, client, base string, withToken bool) (string, error) {
	config, known := clients[client]
	u, err := url.Parse(base)
	if !known || err != nil {
		return "", problem.Fail("there are no settings for %q at %s", client, base).Hint("the clients are %s", strings.Join(slices.Sorted(maps.Keys(clients)), ", "))
	}
	apt, err := s.Sources.Config(deb.Ecosystem{}, s.Project.Dir)
	if err != nil {
		return "", err
	}
	place := u.Host + u.Path
	trusted := ""
	if u.Scheme == "http" {
		trusted = " PIP_TRUSTED_HOST=" + u.Host
	}
	login := u.Scheme + "://token:$PROVGATE_TOKEN@" + place
	if !withToken {
		login = base
		config.token = ""
	}
	if !strings.Contains(config.settings, "{token}") {
		config.settings += "{token}"
	}
	return strings.NewReplacer("{url}", base, "{place}", place, "{hostname}", u.Hostname(), "{login}", login, "{trusted}", trusted, "{sources}", deb.Sources(apt, base+"/deb")).
		Replace(strings.Replace(config.settings, "{token}", config.token, 1)), nil
}
