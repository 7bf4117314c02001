package policy

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/manifest"
)

// Parse reads a policy. Each mistake is reported with its file, line and a hint.
func Parse(filename string, text []byte) (*Policy, error) {
	p, err := parse("built-in policy", []byte(BuiltIn), &Policy{
		Limits: DefaultLimits, Trust: DefaultTrust, Hosts: map[string]Host{}, profiles: map[string]Profile{}, plugins: map[string]Plugin{},
	})
	if err != nil || string(text) == BuiltIn {
		return p, err
	}
	p.Approval.Reuse = Reuse{} // a policy that was signed without the key must keep its meaning
	return parse(filename, text, p)
}

func parse(filename string, text []byte, p *Policy) (*Policy, error) {
	top, err := document(filename, text)
	if err != nil {
		return nil, err
	}
	top.unique("source", []string{"ECOSYSTEM", "NAME"}, p.readSource)
	top.unique("approval", nil, p.Approval.read)
	top.unique("trust", nil, p.Trust.read)
	top.unique("advisories", nil, func(b *block) { readAdvisories(p, b) })
	top.unique("queue", nil, func(b *block) { readQueue(p, b) })
	top.unique("builds", nil, func(b *block) { b.count("rebuilds", &p.Rebuilds) })
	top.unique("limits", nil, p.Limits.read)
	top.unique("sigstore", nil, p.Sigstore.read)
	top.blocks("package", []string{"PURL"}, p.readPackage)
	top.blocks("image", []string{"REPOSITORY"}, p.readImage)
	top.blocks("host", []string{"NAME"}, p.readHost)
	top.unique("profile", []string{"NAME"}, func(b *block) { p.profiles[b.labels[0]] = readProfile(b) })
	top.unique("plugin", []string{"NAME"}, p.readPlugin)
	top.unique("runtime", []string{"NAME"}, p.Runsc.read)
	top.blocks("project", []string{"/FOLDER", "PROFILE"}, p.readProject)
	top.done()
	if err := top.report(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Policy) readSource(b *block) {
	source := Source{Ecosystem: strings.ToLower(b.labels[0]), Name: b.labels[1], minAge: b.duration("min_age")}
	b.require("url", "owns")
	b.text("url", parsed(&source.URL, SourceURL))
	b.list("owns", func(pattern string) error {
		if pattern == "" || strings.ContainsAny(pattern, " \t") {
			return problem.Fail("%q is not a package name or pattern", pattern).Hint(`write it like "@acme/*" or "acme-*"`)
		}
		for _, other := range p.Sources {
			same := func(owned string) bool {
				return foldName(source.Ecosystem, owned) == foldName(source.Ecosystem, pattern)
			}
			if other.Ecosystem == source.Ecosystem && slices.ContainsFunc(other.Owns, same) {
				return problem.Fail("source %q already owns %q", other.Name, pattern).Hint("a name has exactly one source")
			}
		}
		source.Owns = append(source.Owns, pattern)
		return nil
	})
	p.Sources = append(p.Sources, source)
}

// SourceURL returns a registry's base URL in the one spelling by which sources are compared.
func SourceURL(s string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(s))
	if err != nil || (u.Scheme != "https" && u.Scheme != "http") || u.Hostname() == "" {
		return "", problem.Fail("a registry's address must be an http or https URL").Hint(`write it like "https://npm.acme.test"`)
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), fmt.Sprintf(":%d", defaultPorts[u.Scheme]))
	return u.Scheme + "://" + host + strings.TrimRight(u.EscapedPath(), "/"), nil
}

func (a *Approval) read(b *block) {
	b.period("min_age", &a.MinAge)
	b.period("valid_for", &a.ValidFor)
	a.IgnoresLastModified = b.flag("ignore_last_modified")
	a.Reuse.read(b)
	a.readAdmit(b)
	for key, into := range map[string]*[]string{"undated": &a.Undated, "file_hosts": &a.FileHosts} {
		b.list(key, func(written string) error {
			address, err := SourceURL(written)
			*into = append(*into, address)
			return err
		})
	}
}

func (t *Trust) read(b *block) {
	b.period("refresh", &t.Refresh)
	b.period("valid_for", &t.ValidFor)
	if t.ValidFor < 2*time.Second || t.ValidFor > 180*24*time.Hour {
		b.fail(b.at, errors.New("valid_for must lie between 2s and 180d"))
	}
}

func (l *Limits) read(b *block) {
	b.size("document", &l.Document)
	b.count("packages", &l.Packages)
	b.size("artifact", &l.Artifact)
	b.size("unpacked", &l.Unpacked)
	b.count("entries", &l.Entries)
	b.count("ratio", &l.Ratio)
}

func (s *Sigstore) read(b *block) {
	documents := map[string]*string{"trusted_root": &s.TrustedRoot, "registry_keys": &s.RegistryKeys, "tuf_root": &s.TUFRoot}
	for key, into := range documents {
		b.text(key, func(written string) error {
			if *into = strings.TrimPrefix(written, "\ufeff"); !json.Valid([]byte(*into)) {
				return problem.Fail("%s is not JSON", key).Hint(`write %s = file("NAME.json")`, key)
			}
			return nil
		})
	}
	b.text("tuf_url", parsed(&s.TUFURL, SourceURL))
}

func (p *Policy) readPackage(b *block) {
	pattern, err := ParsePattern(b.labels[0])
	if err != nil {
		b.fail(b.at, err)
	}
	rule := packageRule{pattern: pattern, scripts: b.flag("scripts"), downgrade: b.flag("downgrade"), minAge: b.duration("min_age")}
	b.list("evidence", func(kind string) error {
		kinds := []string{manifest.Pinned, manifest.Registry, manifest.Attested, manifest.Rebuilt}
		if kind = strings.ToLower(kind); !slices.Contains(kinds, kind) {
			return unknown("evidence", kind, kinds)
		}
		rule.evidence = append(rule.evidence, kind)
		return nil
	})
	b.count("rebuilds", &rule.rebuilds)
	b.text("repository", set(&rule.repository))
	b.text("builder", set(&rule.builder))
	rule.repositoryByRebuild = b.flag(byRebuildKey)
	if rule.repositoryByRebuild && !rule.namesRebuildAndRepository() {
		b.fail(b.at, problem.Fail(`%s takes a repository, and "rebuilt" in evidence`, byRebuildKey).Hint("add them, or remove that line"))
	} else if rule.repositoryByRebuild {
		checkRebuildable(b, rule.repository)
	}
	p.packages = append(p.packages, rule)
}

// set, collect and parsed say what a block does with the text of a key.
func set(into *string) func(string) error {
	return func(s string) error {
		*into = s
		return nil
	}
}

func collect(into *[]string) func(string) error {
	return func(s string) error {
		*into = append(*into, s)
		return nil
	}
}

func parsed[T any](into *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*into, err = parse(s)
		return err
	}
}

func (p *Policy) readHost(b *block) {
	name, err := parseHost(b.labels[0])
	if err == nil && strings.Contains(name, "*") {
		err = problem.Fail("a host block names one host, not a pattern")
	} else if _, repeated := p.Hosts[name]; err == nil && repeated {
		err = problem.Fail("another host block is for %s too", name).Hint("merge the two")
	}
	if err != nil {
		b.fail(b.at, err)
	}
	var host Host
	b.text("ca", func(s string) error {
		if host.CA = []byte(s); !x509.NewCertPool().AppendCertsFromPEM(host.CA) {
			return problem.Fail("ca holds no PEM certificate").Hint(`write ca = file("ca.pem")`)
		}
		return nil
	})
	b.unique("credential", nil, func(c *block) {
		c.require("header", "env")
		c.text("header", func(s string) error {
			host.Header = s
			if !httpguts.ValidHeaderFieldName(s) {
				return problem.Fail("%q is not a header name", s).Hint(`write it like "Authorization", and put "Bearer " in prefix`)
			}
			return nil
		})
		c.text("prefix", set(&host.Prefix))
		c.text("env", set(&host.Env))
	})
	p.Hosts[name] = host
}

func (p *Policy) readProject(b *block) {
	dir := path.Clean(b.labels[0])
	if dir != everyProject && !path.IsAbs(dir) {
		b.fail(b.at, problem.Fail("%q is a relative path", b.labels[0]).Hint(`give the project's absolute path, or "*" for every project`))
	}
	if _, ok := p.profiles[b.labels[1]]; !ok && b.labels[1] != AgentProfile {
		b.fail(b.at, problem.Fail("there is no profile %q", b.labels[1]))
	}
	p.projects = append(p.projects, projectGrants{dir, readGrants(b, b.labels[1])})
}

func readGrants(b *block, name string) Profile {
	grants := Profile{Name: name, Capabilities: readCapabilities(b, capabilityKinds)}
	b.list("filesystem", func(s string) error {
		if kind, value := cutKind(s); kind == Hide {
			hidden, err := parseHidden(value)
			grants.Hidden = append(grants.Hidden, hidden)
			return err
		}
		grant, err := ParsePathGrant(s)
		grants.Filesystem = append(grants.Filesystem, grant)
		return err
	})
	return grants
}

func readCapabilities(b *block, kinds []string) (all []Capability) {
	b.list("capabilities", func(s string) error {
		c, err := ParseCapability(s)
		if err == nil && !slices.Contains(kinds, c.Kind) {
			err = problem.Fail("a chain cannot narrow %q: it holds for the whole run", c.Kind).
				Hint("a chain takes %s", strings.Join(kinds, ", "))
		}
		all = append(all, c)
		return err
	})
	return all
}

func readProfile(b *block) Profile {
	profile := readGrants(b, b.labels[0])
	profile.readRuntime(b)
	b.unique("chain", []string{"PROGRAM"}, func(c *block) {
		profile.Chains = append(profile.Chains, Chain{c.labels[0], readCapabilities(c, chainKinds)})
	})
	hasList := b.list("syscalls", func(name string) error {
		name = strings.ToLower(name)
		profile.Syscalls = append(profile.Syscalls, name)
		return checkSyscall(name)
	})
	if hasList && profile.Syscalls == nil {
		profile.Syscalls = []string{} // an empty list allows nothing, and no list everything
	}
	b.list("scratch", func(name string) error {
		if !strings.HasPrefix(name, ".") || strings.Contains(name, "/") ||
			slices.Contains([]string{".", "..", ".bin", ".package-lock.json"}, name) {
			return problem.Fail("%q cannot be a scratch folder", name).Hint(`name a dot folder directly inside the tree, like ".build"`)
		}
		profile.Scratch = append(profile.Scratch, name)
		return nil
	})
	b.unique("limits", nil, func(l *block) {
		l.period("time", &profile.Time)
		l.size("memory", &profile.Memory)
		l.count("processes", &profile.Processes)
	})
	return profile
}
