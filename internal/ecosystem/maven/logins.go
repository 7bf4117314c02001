package maven

import (
	"cmp"
	"net"
	"net/textproto"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

type server struct {
	ID       string `xml:"id"`
	User     string `xml:"username"`
	Password string `xml:"password"`
	Headers  []struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	} `xml:"configuration>httpHeaders>property"`
}

type proxy struct {
	Active   string `xml:"active"`
	Protocol string `xml:"protocol"`
	Host     string `xml:"host"`
	Port     string `xml:"port"`
	User     string `xml:"username"`
	Password string `xml:"password"`
	Bypassed string `xml:"nonProxyHosts"`
}

// logins are what Maven's settings keep for servers and proxies.
type logins struct {
	config *ecosystem.Config
	// byID has each server's credential, which stands for its headers.
	byID map[string]string
}

func readLogins(config *ecosystem.Config, servers []server) logins {
	// The master password is not used, but it opens the others.
	config.ReadSecret(ecosystem.InHome(".m2/settings-security.xml"))
	config.ReadSecret(ecosystem.InHome(".m2/settings-security4.xml"))
	config.Headers = map[string]textproto.MIMEHeader{}
	l := logins{config: config, byID: map[string]string{}}
	for _, s := range servers {
		id := strings.TrimSpace(s.ID)
		if headers := l.headersOf(s); len(headers) > 0 && l.byID[id] == "" {
			l.byID[id] = "server " + id
			config.Headers[l.byID[id]] = headers
		}
	}
	return l
}

func (l logins) headersOf(s server) textproto.MIMEHeader {
	headers := textproto.MIMEHeader{}
	if password := l.plain(s.Password, "the server "+s.ID); password != "" {
		headers.Set("Authorization", ecosystem.Basic(expand(s.User), password))
	}
	for _, given := range s.Headers {
		name := expand(given.Name)
		if value := expand(given.Value); name != "" && value != "" {
			headers.Set(name, value)
		}
	}
	return headers
}

// encrypted matches what mvn --encrypt-password prints, which may have a remark around it. Maven 4 starts with attributes in brackets.
var encrypted = text.Pattern(`(?:^|[^\\$])\{(?:\[.*\])?[A-Za-z0-9+/=]{24,}\}`)

// plain returns a password, or "" if it is encrypted.
func (l logins) plain(password, owner string) string {
	password = expand(password)
	if encrypted().MatchString(password) {
		l.note("the encrypted password of " + owner + " is seen and not used; write ${env.NAME} in its place, and set that variable")
		return ""
	}
	return password
}

func (l logins) note(line string) { l.config.Notes = append(l.config.Notes, line) }

// useProxies takes the first active proxy for each protocol. One for http serves https too, unless that has its own.
func (l logins) useProxies(proxies []proxy) {
	byProtocol := map[string]string{}
	for _, p := range slices.Backward(proxies) {
		if expand(p.Active) == "false" {
			continue
		}
		password := l.plain(p.Password, "a proxy")
		address := proxyURL(expand(p.Host), cmp.Or(expand(p.Port), "8080"), expand(p.User), password)
		byProtocol[strings.ToLower(cmp.Or(expand(p.Protocol), "http"))] = address
		bypass(l.config, expand(p.Bypassed))
	}
	l.config.Proxy.HTTPProxy = cmp.Or(byProtocol["http"], l.config.Proxy.HTTPProxy)
	l.config.Proxy.HTTPSProxy = cmp.Or(byProtocol["https"], byProtocol["http"], l.config.Proxy.HTTPSProxy)
}

func proxyURL(host, port, user, password string) string {
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if user != "" {
		address.User = url.UserPassword(user, password)
	}
	return address.String()
}

// bypass adds Java's list of the hosts that are reached with no proxy.
func bypass(config *ecosystem.Config, hosts string) {
	config.Proxy.NoProxy += "," + strings.ReplaceAll(hosts, "|", ",")
}
