package admit

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/manifest"
)

const pluginPrefix = approve.PluginPrefix

// PluginPackagesKey is that of the manifest of a plugin's packages. They are filed by its source and not
// by a lockfile, so that a whole team finds the same dependencies, however much later they add it.
func PluginPackagesKey(source string) string { return approve.NameKey(pluginPrefix + source) }

// PluginPackages asks for a release, or an archive that an ecosystem installs, with its dependencies.
type PluginPackages struct {
	// Release counts if Archive is nil. With no version, it means the newest.
	Release policy.Pattern
	Archive *Archive
	// Work is an empty folder for a project that depends on nothing else.
	Work string
	// The change is shown under Label, and is the one from the plugin's earlier source, which is Replaces.
	Label, Replaces string
}

func (p PluginPackages) establish(ctx context.Context, a admission) (*Candidate, error) {
	a.session = a.session.In(ecosystem.PluginDir, ecosystem.PluginDir)
	eco, wanted, err := p.prepare()
	if err != nil {
		return nil, err
	}
	checker, err := a.checker(ecosystem.Lockfile{Ecosystem: eco, Dir: ecosystem.PluginDir}, p.Work)
	if err != nil {
		return nil, err
	}
	request, err := p.lock(a.session, checker, wanted)
	if err != nil {
		return nil, err
	}
	request.Key = PluginPackagesKey(p.Replaces)
	request.Name = pluginPrefix + p.Label
	request.Unnamed = false
	candidate, err := a.review(ctx, checker, request)
	if err != nil {
		return nil, err
	}
	source, err := p.source(eco, candidate.manifest)
	candidate.manifest.Key = PluginPackagesKey(source)
	candidate.manifest.Name = pluginPrefix + source
	return candidate, err
}

// prepare returns the plugin as its package manager is asked for it.
func (p PluginPackages) prepare() (eco ecosystem.Ecosystem, wanted string, err error) {
	name := p.Release.Ecosystem
	if p.Archive != nil {
		name = p.Archive.Plan.Ecosystem
	}
	if eco, err = all.Named(name); err != nil {
		return nil, "", err
	}
	if err := os.MkdirAll(p.Work, 0o700); err != nil {
		return nil, "", err
	}
	switch alone := eco.Traits().Alone; {
	case p.Archive != nil:
		file := cmp.Or(alone.Archive, p.Archive.Pin.Name)
		return eco, "./" + file, os.Link(p.Archive.Staged, filepath.Join(p.Work, file))
	case p.Release.Version != "":
		return eco, p.Release.Name + alone.Separator + p.Release.Version, nil
	}
	return eco, p.Release.Name, nil
}

// lock writes the project's files, and reads them as any lockfile is read.
func (p PluginPackages) lock(s *session.Session, checker *approve.Checker, wanted string) (*ecosystem.Request, error) {
	eco := checker.Ecosystem
	alone := eco.Traits().Alone
	var printed []byte
	if alone.Resolve != nil {
		var err error
		if printed, err = resolve(s, checker, alone.Resolve(wanted)); err != nil {
			return nil, err
		}
	}
	files, err := alone.Files(wanted, printed)
	if err != nil {
		return nil, err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(p.Work, name), content, 0o600); err != nil {
			return nil, err
		}
	}
	lock := ecosystem.Lockfile{
		Ecosystem: eco, Root: p.Work, Dir: p.Work, File: alone.Lockfile, Data: files[alone.Lockfile], Limit: s.Policy.Limits.Document,
	}
	if err := eco.Gather(&lock, nil); err != nil {
		return nil, err
	}
	return lock.Request()
}

// source returns the archive's digest or the release's purl, whose version is known for certain only once it is resolved.
func (p PluginPackages) source(eco ecosystem.Ecosystem, m manifest.Manifest) (string, error) {
	if p.Archive != nil {
		return string(p.Archive.Pin.Digest), nil
	}
	own, err := OwnPackage(eco, m.Packages, m.Plan, p.Release.String())
	p.Release.Version = own.Version
	return p.Release.String(), err
}

// OwnPackage picks the plugin from among its dependencies: of a release's files, the one that this machine installs.
func OwnPackage(eco ecosystem.Ecosystem, packages []manifest.Package, plan []byte, source string) (own manifest.Package, err error) {
	files := slices.DeleteFunc(slices.Clone(packages), func(p manifest.Package) bool {
		if strings.HasPrefix(source, "pkg:") {
			return p.Source == "" || !policy.Identify(source).Covers(policy.Identify(p.PURL))
		}
		return !strings.HasPrefix(p.URL, "file:")
	})
	if len(files) > 1 {
		layout, err := eco.Placement(plan, ecosystem.PluginDir)
		if err != nil {
			return own, err
		}
		files = slices.DeleteFunc(files, func(p manifest.Package) bool { return !layout.Needs(p.PURL) })
	}
	if len(files) != 1 {
		return own, problem.Refuse("the packages of %s: it is not one of them", source).Hint("give the release as its registry spells it")
	}
	return files[0], nil
}

// ParseRelease reads a plugin's purl. It lets nothing through
// that a package manager would take for an option, a path or an address.
func ParseRelease(purl string) (policy.Pattern, error) {
	release, err := policy.ParsePattern(purl)
	if err != nil {
		return release, err
	}
	eco, err := all.Named(release.Ecosystem)
	installable := err == nil && eco.Traits().Alone != nil
	parts := []string{release.Name}
	if scoped, isScoped := strings.CutPrefix(release.Name, "@"); isScoped && installable && eco.Traits().Alone.Scoped {
		parts = strings.SplitN(scoped, "/", 2)
	}
	odd := func(part string) bool {
		return part == "" || !ecosystem.Only(part, "-_.") || strings.ContainsAny(part[:1], "-.")
	}
	if !installable || slices.ContainsFunc(parts, odd) || strings.Contains(purl, "?") ||
		(release.Version != "" && !ecosystem.Only(release.Version, "-_.+!")) {
		return release, problem.Fail("%q is not one package of npm or PyPI", purl).
			Hint("write it like pkg:npm/@acme/scanner@1.4.0 or pkg:pypi/scanner")
	}
	release.Name = policy.Canonical(release.Ecosystem, release.Name)
	return release, nil
}
