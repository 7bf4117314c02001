package npm

import (
	"cmp"
	"encoding/json"
	"hash/crc32"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/text"
)

// auditAt knows two forms. npm, yarn, bun and pnpm from version 11 send a list of versions, and pnpm before that a tree.
// npm before version 11 tries a tree at the quick path if its list fails.
func auditAt(path string) ecosystem.ReadAudit {
	switch path {
	case "/-/npm/v1/security/advisories/bulk":
		return readBulkAudit
	case "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick":
		return readTreeAudit
	}
	return nil
}

// A bulkAdvisory is one affected range of one package.
type bulkAdvisory struct {
	ID         uint32   `json:"id"`
	URL        string   `json:"url"`
	Title      string   `json:"title"`
	Severity   string   `json:"severity"`
	Vulnerable string   `json:"vulnerable_versions"`
	CWE        []string `json:"cwe"`
}

func newBulkAdvisory(name string, a osv.Advisory) bulkAdvisory {
	b := bulkAdvisory{
		// Clients want a number, and npm caches what it has worked out under it.
		ID:    crc32.ChecksumIEEE([]byte(a.ID+" "+name+" "+a.Range)) >> 1,
		URL:   "https://osv.dev/vulnerability/" + url.PathEscape(a.ID),
		Title: text.Line(cmp.Or(a.Summary, a.ID)),
		// The form has no word for "not rated", and npm takes a missing one for high.
		Severity:   cmp.Or(a.Severity, "high"),
		Vulnerable: text.Line(cmp.Or(strings.ReplaceAll(a.Range, ",", " "), ">=0.0.0-0")),
		CWE:        []string{},
	}
	if strings.HasPrefix(a.ID, "GHSA-") {
		b.URL = "https://github.com/advisories/" + url.PathEscape(a.ID)
	}
	if a.Malicious {
		b.Title = "Malware: " + b.Title
		b.Severity = "critical"
	}
	return b
}

func readBulkAudit(body []byte) (*ecosystem.Audit, error) {
	var versions map[string][]string
	if err := json.Unmarshal(body, &versions); err != nil {
		return nil, err
	}
	audit := &ecosystem.Audit{}
	for name, installed := range versions {
		slices.Sort(installed)
		for _, version := range slices.Compact(installed) {
			audit.Releases = append(audit.Releases, &ecosystem.Audited{Name: name, Version: version})
		}
	}
	audit.Reply = func() ([]byte, error) {
		reply := map[string][]bulkAdvisory{}
		listed := map[[3]string]bool{}
		for _, release := range audit.Releases {
			for _, a := range release.Advisories {
				if key := [3]string{release.Name, a.ID, a.Range}; !listed[key] {
					listed[key] = true
					reply[release.Name] = append(reply[release.Name], newBulkAdvisory(release.Name, a))
				}
			}
		}
		return json.Marshal(reply)
	}
	return audit, nil
}

type auditNode struct {
	Version      string
	Dependencies map[string]*auditNode
}

type treeAdvisory struct {
	bulkAdvisory
	Module   string         `json:"module_name"`
	Patched  string         `json:"patched_versions"`
	GitHubID string         `json:"github_advisory_id"`
	CVEs     []string       `json:"cves"`
	Findings []auditFinding `json:"findings"`
}

type auditFinding struct {
	Version string   `json:"version"`
	Paths   []string `json:"paths"`
}

// A treeAudit has each release of a tree, with the first way to it.
type treeAudit struct {
	ecosystem.Audit
	paths map[[2]string]string
}

func readTreeAudit(body []byte) (*ecosystem.Audit, error) {
	var root struct {
		auditNode
		Name *string
	}
	if err := json.Unmarshal(body, &root); err != nil {
		return nil, err
	}
	tree := &treeAudit{paths: map[[2]string]string{}}
	tree.Reply = tree.reply
	if root.Name != nil {
		tree.walk(&root.auditNode, "")
		return &tree.Audit, nil
	}
	// pnpm's root has no name. Below it lie the project's folders, which are not the packages that have their names.
	for _, folder := range slices.Sorted(maps.Keys(root.Dependencies)) {
		if node := root.Dependencies[folder]; node != nil {
			tree.walk(node, folder+">")
		}
	}
	return &tree.Audit, nil
}

func (t *treeAudit) walk(parent *auditNode, above string) {
	// Each release keeps its path, so a deep tree with long names could otherwise fill the memory.
	const longestPath = 300
	above = above[max(0, len(above)-longestPath):]
	for _, name := range slices.Sorted(maps.Keys(parent.Dependencies)) {
		node := parent.Dependencies[name]
		if node == nil {
			continue
		}
		if key := [2]string{name, node.Version}; t.paths[key] == "" {
			t.paths[key] = above + name
			t.Releases = append(t.Releases, &ecosystem.Audited{Name: name, Version: node.Version})
		}
		t.walk(node, above+name+">")
	}
}

func (t *treeAudit) reply() ([]byte, error) {
	advisories := map[string]*treeAdvisory{}
	counts := map[string]int{"info": 0, "low": 0, "moderate": 0, "high": 0, "critical": 0}
	for _, release := range t.Releases {
		for _, a := range release.Advisories {
			advisory := newTreeAdvisory(release.Name, a)
			id := strconv.Itoa(int(advisory.ID))
			advisory = cmp.Or(advisories[id], advisory)
			advisory.Findings = append(advisory.Findings, auditFinding{release.Version, []string{t.paths[[2]string{release.Name, release.Version}]}})
			advisories[id] = advisory
			counts[advisory.Severity]++
		}
	}
	return json.Marshal(map[string]any{
		"actions": []any{}, "muted": []any{}, "advisories": advisories,
		"metadata": map[string]any{"vulnerabilities": counts, "dependencies": len(t.Releases), "totalDependencies": len(t.Releases)},
	})
}

func newTreeAdvisory(name string, a osv.Advisory) *treeAdvisory {
	const nothingPatched = "<0.0.0"
	advisory := &treeAdvisory{bulkAdvisory: newBulkAdvisory(name, a), Module: name, Patched: nothingPatched, CVEs: []string{}}
	// pnpm audit --fix writes this into the project, so it must be a version and nothing else.
	if a.Fixed != "" && ecosystem.Only(a.Fixed, ".-+") {
		advisory.Patched = ">=" + a.Fixed
	}
	for _, id := range append([]string{a.ID}, a.Aliases...) {
		if strings.HasPrefix(id, "CVE-") {
			advisory.CVEs = append(advisory.CVEs, id)
		} else if strings.HasPrefix(id, "GHSA-") {
			advisory.GitHubID = cmp.Or(advisory.GitHubID, id)
		}
	}
	return advisory
}
