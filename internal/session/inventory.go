package session

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// An Inventory is what was approved for one lockfile or name. It may have been
// revoked since, which is just when people ask what is in it.
type Inventory struct {
	*manifest.Manifest
	// Dependencies maps each release's purl, and "" for the project, to those it needs.
	Dependencies map[string][]string
}

// Inventories returns those of the project's lockfiles, or that of a recorded name.
func (s *Session) Inventories(name string) (inventories []Inventory, err error) {
	keys := []string{approve.NameKey(name)}
	if name == "" {
		if keys, err = s.lockfileKeys(); err != nil {
			return nil, err
		}
	}
	for _, key := range keys {
		var inventory Inventory
		if err = trust.ErrNotFound; s.Repo != nil {
			inventory.Manifest, err = s.Repo.Approved(key)
		}
		if errors.Is(err, trust.ErrNotFound) {
			return nil, problem.Refuse("to report on packages that are not approved").Hint("to review them: provgate approve")
		}
		if err != nil {
			return nil, err
		}
		eco, err := all.Named(inventory.Ecosystem)
		if err == nil {
			inventory.Dependencies, err = eco.Dependencies(inventory.Plan)
		}
		if err != nil {
			return nil, err
		}
		inventory.Packages = slices.DeleteFunc(inventory.Packages, func(p manifest.Package) bool { return p.Metadata })
		if inventory.Dependencies == nil {
			inventory.Dependencies = map[string][]string{}
		}
		inventories = append(inventories, inventory)
	}
	return inventories, nil
}

func (s *Session) lockfileKeys() (keys []string, err error) {
	lockfiles, err := s.reported()
	if err == nil && len(lockfiles) == 0 {
		err = s.NoLockfile()
	}
	for _, lock := range lockfiles {
		request, err := lock.Request()
		if s.LeaveOut(lock, err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		keys = append(keys, request.Key)
	}
	return keys, err
}

// ErrNoLockfile matches what NoLockfile returns.
var ErrNoLockfile = errors.New("there is no lockfile")

// NoLockfile is the error of a command that needs one.
func (s *Session) NoLockfile() error {
	return problem.Fail("%w in %s", ErrNoLockfile, s.Project.Dir).
		Hint("to write and approve one: %s", cmp.Or(s.LockCommand(), "provgate approve -- COMMAND"))
}

// LockCommand returns what would lock the dependencies that the current folder declares, if it declares any.
func (s *Session) LockCommand() string {
	entries, _ := os.ReadDir(s.Project.Dir)
	for _, eco := range all.Ecosystems {
		if slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return eco.Traits().Declares(entry.Name()) }) {
			return eco.Remedy(ecosystem.Want{})
		}
	}
	return ""
}

// An Explanation is all that is known about one approved package.
type Explanation struct {
	manifest.Package `json:",inline"`
	Manifest         string    `json:"manifestName"`
	Approved         time.Time `json:"approved"`
	Approvers        []string  `json:"approvers"`
	ScriptsAllowed   bool      `json:"scriptsAllowed"`
	// Others counts the release's further artifacts, which are not shown.
	Others int `json:"otherFiles,omitzero"`
	// Refusal says why it can no longer be used.
	Refusal string `json:"reason,omitzero"`
	// Dependents are the purls that need it, with "" for the project. Path is a shortest way to it.
	Dependents []string `json:"dependents"`
	Path       []string `json:"path"`
}

// Why explains each approved package that a name, name@version or purl stands for, or that bundles one.
func (s *Session) Why(query, name string) (found []Explanation, err error) {
	inventories, err := s.Inventories(name)
	if err != nil {
		return nil, err
	}
	for _, inventory := range inventories {
		purl := query
		if !strings.HasPrefix(query, "pkg:") {
			purl = "pkg:" + inventory.Ecosystem + "/" + query
			if namespaced := inventory.Ecosystem == "deb" || inventory.Ecosystem == "maven"; namespaced && !strings.ContainsAny(query, "/:") {
				purl = "pkg:" + inventory.Ecosystem + "/*/" + query
			}
		}
		wanted, err := policy.ParsePattern(purl)
		if err != nil && len(inventories) > 1 && purl != query {
			continue // it is another ecosystem's kind of version
		}
		if err != nil {
			return nil, err
		}
		approvers, err := s.Repo.Approvers(inventory.Key)
		if err != nil {
			return nil, err
		}
		for _, p := range inventory.Packages {
			if !slices.ContainsFunc(append([]string{p.PURL}, p.Bundles...), func(purl string) bool { return wanted.Covers(policy.Identify(purl)) }) {
				continue
			}
			if last := len(found) - 1; last >= 0 && found[last].Release() == p.Release() && found[last].Manifest == inventory.Name {
				found[last].Others++
				continue
			}
			e := Explanation{
				Package: p, Manifest: inventory.Name, Approved: inventory.Created, Approvers: approvers,
				ScriptsAllowed: s.Policy.AllowsScripts(p.PURL), Path: inventory.pathTo(p.Release()),
			}
			if err := s.Repo.Check(p); err != nil {
				e.Refusal = err.Error()
			}
			for _, from := range slices.Sorted(maps.Keys(inventory.Dependencies)) {
				if slices.Contains(inventory.Dependencies[from], p.Release()) {
					e.Dependents = append(e.Dependents, from)
				}
			}
			found = append(found, e)
		}
	}
	if len(found) == 0 {
		return nil, problem.Refuse("%s: no approved manifest here has it", query).Hint("for an alias, give the real name; for a recorded tool, add --manifest NAME")
	}
	return found, nil
}

func (i Inventory) pathTo(purl string) (path []string) {
	reachedFrom := map[string]string{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		for _, next := range i.Dependencies[queue[0]] {
			if _, reached := reachedFrom[next]; !reached {
				reachedFrom[next], queue = queue[0], append(queue, next)
			}
		}
	}
	for _, reached := reachedFrom[purl]; reached && purl != ""; purl = reachedFrom[purl] {
		path = append(path, purl)
	}
	slices.Reverse(path)
	return path
}
