package ecosystem

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jdx/go-netrc"
	"golang.org/x/net/http/httpproxy"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/upstream"
)

// EveryName is the pattern of the default source.
const EveryName = "*"

// A Config is what tool configuration proposes.
type Config struct {
	upstream.Access
	// Public is the base URL that tools use when nothing is configured.
	Public string
	// User and Project map name patterns to base URLs.
	User, Project map[string]string
	// Named are the user's further registries, from which a lockfile may take single names.
	// Pooled are those that a tool would search for every name, which takes a stated owner.
	Named, Pooled []string
	// LoginByName, if set, returns the Authorization header that the user keeps for an index of some name, or "".
	// It goes only where the policy's source of that name points.
	LoginByName func(name string) string
	// IndexNames has the project's name for each of its base URLs. They serve only to write hints.
	IndexNames map[string]string
	// Notes are told to the user when packages are approved, such as of a setting that was seen and is not used.
	Notes []string
	// MirrorsAll says that the default source stands in for whatever a project names.
	MirrorsAll bool
	// Private, if set, reports the names that come from their own repositories.
	Private func(name string) bool
	// Also are further base URLs under which a source answers.
	Also []string
	// Mirrors are the base URLs of provgate mirrors. A lockfile that names one says nothing of a source.
	Mirrors []string
	// ProjectFile is the name of the file that Project comes from.
	ProjectFile string
	// Err blocks approval, but not a run that has no use for the ecosystem.
	Err error
	// Settings are the user's preferences that hold no secret.
	Settings map[string]string
	// Own is whatever else the ecosystem needs of it.
	Own any
	// Secrets maps each file that holds credentials to what a sandbox may see of it.
	Secrets map[string][]byte
}

// NewConfig returns a configuration in which every name comes from the public registry.
func NewConfig(public string) *Config {
	c := &Config{Public: public, User: map[string]string{EveryName: public}, Settings: map[string]string{}, Secrets: map[string][]byte{}}
	c.Credentials = map[string]string{}
	c.Logins = map[string]string{}
	c.Certificates = map[string]tls.Certificate{}
	c.IndexNames = map[string]string{}
	c.Proxy = *httpproxy.FromEnvironment()
	return c
}

// Bases returns every base URL that the user's tools might ask.
func (c *Config) Bases() []string {
	bases := slices.Concat([]string{c.Public}, c.Named, c.Pooled, c.Also, c.Mirrors, slices.Collect(maps.Values(c.User)))
	return slices.DeleteFunc(bases, func(base string) bool { return base == "" })
}

// Fail notes the first thing that is wrong with the configuration.
func (c *Config) Fail(where string, err error) {
	if err != nil && c.Err == nil {
		c.Err = fmt.Errorf("%w %s: %w", ErrUnusable, where, err)
	}
}

// ReadFile returns one of the user's files, or nothing if it is absent.
func (c *Config) ReadFile(file string) []byte {
	data, err := os.ReadFile(file)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
		c.Fail(file, err)
	}
	return text.UTF8(data)
}

// ReadGuarded is ReadFile for a file that holds credentials if it has the mark. A sandbox then sees nothing of it.
func (c *Config) ReadGuarded(file, mark string) []byte {
	data := c.ReadFile(file)
	if strings.Contains(string(data), mark) {
		c.Secrets[file] = nil
	}
	return data
}

// Source returns the base URL of an address, and keeps any credentials in it.
func (c *Config) Source(where, address string) string {
	source, err := policy.SourceURL(address)
	c.Fail(where, err)
	if u, _ := url.Parse(address); err == nil && u != nil && u.User != nil {
		password, _ := u.User.Password()
		c.Authorize(source, Basic(u.User.Username(), password))
	}
	return source
}

// Authorize sends an Authorization header to all that lies below a URL, unless it has one already.
func (c *Config) Authorize(base, header string) {
	if prefix := accessPrefix(base); c.Credentials[prefix] == "" {
		c.Credentials[prefix] = header
	}
}

// accessPrefix returns the key under which upstream.Access holds what is for a base URL.
func accessPrefix(base string) string {
	_, withoutScheme, _ := strings.Cut(base, ":")
	return withoutScheme + "/"
}

// Certify presents a client certificate to all that lies below a URL, unless it has one already. Both parts are PEM.
func (c *Config) Certify(where, base string, certificate, key []byte) {
	pair, err := tls.X509KeyPair(certificate, key)
	c.Fail(where, err)
	prefix := accessPrefix(base)
	if _, has := c.Certificates[prefix]; err == nil && !has {
		c.Certificates[prefix] = pair
	}
}

// ReadSecret is ReadFile for a private key or a token, of which a sandbox sees nothing.
func (c *Config) ReadSecret(file string) []byte {
	data := c.ReadFile(file)
	if len(data) > 0 {
		c.Secrets[file] = nil
	}
	return data
}

// Adopt sends each login that goes by a name to the policy's source of that name.
func (c *Config) Adopt(sources []policy.Source) {
	for _, source := range sources {
		// A source that was granted with no name is called after its address, which a project may have proposed.
		unnamed := strings.HasSuffix(source.URL, "://"+source.Name)
		if header := c.loginFor(source.Name); header != "" && !unnamed {
			c.Authorize(source.URL, header)
		}
	}
}

// LoginName returns the project's name for a base URL, if the user has a login by that name that is not yet sent there.
func (c *Config) LoginName(base string) string {
	name := c.IndexNames[base]
	if c.loginFor(name) == "" || c.Credentials[accessPrefix(base)] != "" {
		return ""
	}
	return name
}

func (c *Config) loginFor(name string) string {
	if c.LoginByName == nil || name == "" {
		return ""
	}
	return c.LoginByName(name)
}

// Netrc takes the credentials of the hosts in a netrc file.
func (c *Config) Netrc(file string) {
	data := c.ReadSecret(file)
	if len(data) == 0 {
		return
	}
	parsed := parseNetrc(data)
	if parsed == nil {
		c.Fail(file, errors.New("it is not in netrc format"))
		return
	}
	for _, machine := range parsed.Machines() {
		host := machine.Name[strings.Index(machine.Name, "://")+1:]
		if !machine.IsDefault {
			c.Logins["//"+strings.ToLower(strings.Trim(host, "/"))+"/"] = Basic(machine.Get("login"), machine.Get("password"))
		}
	}
}

// parseNetrc returns nil for a malformed file. The library panics on one that ends in "machine".
func parseNetrc(data []byte) *netrc.Netrc {
	defer func() { _ = recover() }()
	parsed, _ := netrc.ParseString(string(data))
	return parsed
}

// UserNetrc is the netrc file that pip, uv and go read.
func UserNetrc() string { return cmp.Or(os.Getenv("NETRC"), InHome(".netrc")) }

// InHome returns a path in the user's home.
func InHome(elem ...string) string {
	return filepath.Join(append([]string{"/", os.Getenv("HOME")}, elem...)...)
}

// InConfigHome returns a path in the user's configuration folder.
func InConfigHome(elem ...string) string {
	return filepath.Join(append([]string{cmp.Or(os.Getenv("XDG_CONFIG_HOME"), InHome(".config"))}, elem...)...)
}

// Origin returns a URL's scheme, host and port.
func Origin(address string) string {
	return strings.Join(append(strings.SplitN(address, "/", 4), "", "")[:3], "/")
}

// Basic returns the Authorization header for a password.
func Basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// WithoutCredentials keeps a password in a lockfile out of manifests and messages.
func WithoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return WithoutUser(address)
	}
	if u.User == nil || !strings.Contains(u.Scheme, "http") {
		return address
	}
	u.User = nil
	return u.String()
}

// WithoutUser goes by the text alone: tools take variables, and marks in a password, that a URL parser does not.
func WithoutUser(address string) string {
	scheme, rest, _ := strings.Cut(address, "://")
	authority, _, _ := strings.Cut(rest, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 && strings.Contains(scheme, "http") {
		return scheme + "://" + rest[at+1:]
	}
	return address
}

// IsWeb reports whether an address is an http or https URL.
func IsWeb(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}
