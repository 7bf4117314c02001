package maven

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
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
	// master opens encrypted passwords.
	master string
	// byID has each server's Authorization header.
	byID map[string]string
}

func readLogins(config *ecosystem.Config, servers []server) logins {
	l := logins{config: config, master: readMaster(config), byID: map[string]string{}}
	for _, s := range servers {
		id := strings.TrimSpace(s.ID)
		if header := l.headerOf(s); header != "" && l.byID[id] == "" {
			l.byID[id] = header
		}
	}
	return l
}

func (l logins) headerOf(s server) (header string) {
	if password := l.reveal(s.Password, "the server "+s.ID); password != "" {
		header = ecosystem.Basic(expand(s.User), password)
	}
	for _, given := range s.Headers {
		if name := expand(given.Name); strings.EqualFold(name, "Authorization") {
			header = expand(given.Value)
		} else {
			l.note("the header " + name + " of the server " + s.ID + " is not sent; give that server a username and password")
		}
	}
	return header
}

// reveal returns a password in the clear, or "" if it is encrypted and cannot be opened.
func (l logins) reveal(password, owner string) string {
	password = expand(password)
	sealed := encrypted.FindStringSubmatch(password)
	if sealed == nil {
		return password
	}
	opened := decrypt(sealed[1], l.master)
	if opened == "" {
		l.note("the password of " + owner + " is not used: the master password in ~/.m2/settings-security.xml does not open it")
	}
	return opened
}

func (l logins) note(line string) { l.config.Notes = append(l.config.Notes, line) }

// useProxies takes the first active proxy for each protocol. One for http serves https too, unless that has its own.
func (l logins) useProxies(proxies []proxy) {
	byProtocol := map[string]string{}
	for _, p := range slices.Backward(proxies) {
		if expand(p.Active) == "false" {
			continue
		}
		password := l.reveal(p.Password, "a proxy")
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
