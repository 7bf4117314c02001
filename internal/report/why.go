package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/provgate/provgate/internal/ecosystem/all"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

// An Explanation is all that is known about one approved package.
type Explanation struct {
	manifest.Package `json:",inline"`
	Manifest         string `json:"manifestName"`
	// RestsOn is the approval that holds it: the manifest's own, or one that covers it. Approved and Approvers are of that.
	RestsOn   ApprovalName `json:"restsOn"`
	Approved  time.Time    `json:"approved"`
	Approvers []string     `json:"approvers"`
	// ApprovedBy has the same people, as they are shown.
	ApprovedBy     []trust.Approver `json:"approvedBy,omitempty"`
	ScriptsAllowed bool             `json:"scriptsAllowed"`
	// Others counts the release's further artifacts, which are not shown.
	Others int `json:"otherFiles,omitzero"`
	// Refusal says why it can no longer be used.
	Refusal string `json:"reason,omitzero"`
	// Dependents are the purls that need it, with "" for the project. Path is a shortest way to it.
	Dependents []string `json:"dependents"`
	Path       []string `json:"path"`
}

// An ApprovalName tells one signed manifest from the others.
type ApprovalName struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

func (e *Explanation) restOn(s *session.Session, key string) error {
	approval, err := trust.Record(s.Repo, key)
	if err != nil {
		return err
	}
	e.RestsOn = ApprovalName{Name: approval.Summary().Name, Key: key}
	e.Approved = approval.Summary().Created
	e.Approvers = approval.Approvers()
	e.ApprovedBy = trust.IdentifyAll(s.Repo, e.Approvers)
	return nil
}

// Why explains each approved package that a name, name@version or purl stands for, or that bundles one.
func Why(ctx context.Context, s *session.Session, query, name string) (found []Explanation, err error) {
	inventories, err := Inventories(ctx, s, name)
	if err != nil {
		return nil, err
	}
	for _, inventory := range inventories {
		purl := query
		if !strings.HasPrefix(query, "pkg:") {
			purl = "pkg:" + inventory.Ecosystem + "/" + query
			if eco, err := all.Named(inventory.Ecosystem); err == nil && eco.Traits().Namespaced && !strings.ContainsAny(query, "/:") {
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
		cover, _ := trust.CoverOf(s.Repo, inventory.Key)
		for _, p := range inventory.Packages {
			if !slices.ContainsFunc(append([]string{p.PURL}, p.Bundles...), func(purl string) bool { return wanted.Covers(policy.Identify(purl)) }) {
				continue
			}
			if last := len(found) - 1; last >= 0 && found[last].Release() == p.Release() && found[last].Manifest == inventory.Name {
				found[last].Others++
				continue
			}
			e := Explanation{
				Package: p, Manifest: inventory.Name, ScriptsAllowed: s.Policy.AllowsScripts(p.PURL), Path: inventory.pathTo(p.Release()),
			}
			if err := e.restOn(s, cmp.Or(cover.HolderOf(p.PURL), inventory.Key)); err != nil {
				return nil, err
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
		return nil, problem.Refuse("%s: no approved manifest here has it", query).
			Hint("for an alias, give the real name; for a recorded tool, add --manifest NAME")
	}
	return found, nil
}

func (i Inventory) pathTo(purl string) (path []string) {
	reachedFrom := map[string]string{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		for _, next := range i.Dependencies[queue[0]] {
			if _, reached := reachedFrom[next]; !reached {
				reachedFrom[next] = queue[0]
				queue = append(queue, next)
			}
		}
	}
	for _, reached := reachedFrom[purl]; reached && purl != ""; purl = reachedFrom[purl] {
		path = append(path, purl)
	}
	slices.Reverse(path)
	return path
}
