package run

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/prepare"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/shim"
)

// A global is a command such as npm install -g. provgate carries it out itself, with launchers in place of the tools' files.
type global struct {
	ecosystem.Global
	session   *session.Session
	ecosystem ecosystem.Ecosystem
	launchers launchers
	consent   bool
}

// globalOf returns nil unless the command is one, and came by a shim: only then is the launchers' folder on the user's PATH.
func globalOf(s *session.Session, o Options) *global {
	for _, eco := range all.Ecosystems {
		if standalone := eco.Traits().Standalone; standalone != nil && o.shimmed && len(o.Args) > 0 {
			if asked := standalone.Global(o.Args); asked != nil {
				return &global{Global: *asked, session: s, ecosystem: eco, launchers: launchers{s.Dirs.Shims(), eco}, consent: o.Approve}
			}
		}
	}
	return nil
}

func (g *global) carryOut(ctx context.Context, how prepare.Options) error {
	tools, err := g.subjects()
	if err != nil {
		return err
	}
	for _, packages := range tools {
		if g.Action == ecosystem.RemoveTools {
			err = g.remove(packages[0].Name)
		} else {
			err = g.install(ctx, packages, how)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// subjects returns the tools to work on. One that is installed already counts as it was typed then.
func (g *global) subjects() (tools [][]ecosystem.Specifier, err error) {
	if g.Action == ecosystem.InstallTools {
		return g.Tools, nil
	}
	installed := g.launchers.tools()
	if len(g.Tools) == 0 {
		for _, packages := range ecosystem.InOrder(installed) {
			tools = append(tools, packages)
		}
	}
	for _, named := range g.Tools {
		packages := installed[named[0].Name]
		if packages == nil {
			return nil, problem.Fail("%s was not installed through provgate", named[0].Name).
				Hint("for one that was installed before, call its package manager by its full path")
		}
		if g.Action == ecosystem.UpgradeTools && named[0].Version != "" {
			packages = slices.Concat(named, packages[1:])
		}
		tools = append(tools, packages)
	}
	return tools, nil
}

func (g *global) remove(name string) error {
	folder, err := shim.LockFolder(g.launchers.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	removed, err := g.launchers.remove(name, nil)
	if err == nil {
		g.session.UI.Notice("removed %s", strings.Join(removed, ", "))
	}
	return err
}

func (g *global) install(ctx context.Context, packages []ecosystem.Specifier, how prepare.Options) error {
	s := g.session
	name := packages[0].Name
	t := &tool{
		Invocation: ecosystem.Invocation{Packages: packages}, session: s,
		lock:  ecosystem.StandaloneTool(g.ecosystem, packages, s.Policy.Limits.Document),
		typed: g.ecosystem.Traits().Standalone.Command(ecosystem.Texts(packages), name[strings.LastIndex(name, "/")+1:]),
	}
	wish := admit.Wish{Consent: g.consent}
	// To install a tool again is the other usual way to upgrade it.
	again := g.launchers.tools()[name] != nil && !packages[0].Exact && t.mayAsk(wish) && !s.Offline
	wish.Afresh = again || g.Action == ecosystem.UpgradeTools
	approval, err := t.approve(ctx, wish)
	if err != nil {
		return err
	}
	trees, err := prepare.Trees(ctx, t.apart(), []session.Approval{approval}, how)
	if err != nil {
		return err
	}
	defer trees.Close()
	folder, err := shim.LockFolder(g.launchers.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	programs := g.free(name, slices.Sorted(maps.Keys(t.programs(trees[0]))))
	if len(programs) == 0 {
		return problem.Fail("%s has no program that can go on PATH", t.lock.File)
	}
	for _, program := range programs {
		if err := g.launchers.write(folder, program, packages); err != nil {
			return err
		}
	}
	s.UI.Notice("installed %s, to run confined", strings.Join(programs, ", "))
	_, err = g.launchers.remove(name, programs)
	return err
}

// free returns the programs whose names are not taken. A package chooses them, and the folder comes first on PATH.
func (g *global) free(owner string, programs []string) []string {
	return slices.DeleteFunc(programs, func(program string) bool {
		taken := g.launchers.isTaken(program, owner)
		if taken {
			g.session.UI.Notice("left out the program %s of %s, since another command has that name", program, owner)
		}
		return taken
	})
}
