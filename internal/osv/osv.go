// Package osv reads OSV records of malicious packages.
//
// [Read] turns a file, folder or zip of records into purl patterns, ready to be revoked. Records of ordinary
// vulnerabilities are only counted: a revocation stops every run that uses the package, which is too blunt for those.
package osv

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

type record struct {
	ID, Withdrawn    string
	Aliases          []string
	Affected         []affected
	DatabaseSpecific struct {
		CWEs []string `json:"cwe_ids"`
	} `json:"database_specific"`
	// Vulns holds the records in a reply of OSV's API.
	Vulns []record
}

type affected struct {
	Package  struct{ Ecosystem, Name string }
	Versions []string
	Ranges   []struct {
		Type   string
		Events []event
	}
}

// An event has one of its fields.
type event struct {
	Introduced, Fixed string
	LastAffected      string `json:"last_affected"`
}

// order sorts events as OSV's evaluation does. At one version, a fix ends a range before the next begins.
func order(ecosystem string) func(a, b event) int {
	place := func(e event) (version string, rank int) {
		version = cmp.Or(e.Fixed, e.Introduced, e.LastAffected)
		return version, slices.Index([]string{e.Fixed, e.Introduced, e.LastAffected}, version)
	}
	return func(a, b event) int {
		aVersion, aRank := place(a)
		bVersion, bRank := place(b)
		switch {
		case a.Introduced == fromTheStart:
			return -1
		case b.Introduced == fromTheStart:
			return 1
		}
		return cmp.Or(policy.CompareVersions(ecosystem, aVersion, bVersion), aRank-bRank)
	}
}

// fromTheStart comes before every version, a prerelease of 0 too.
const fromTheStart = "0"

// purlTypes lists the ecosystems whose OSV name is not their purl type.
var purlTypes = map[string]string{"go": "golang", "crates.io": "cargo", "rubygems": "gem", "packagist": "composer"}

// Read returns a purl pattern for each malicious release, with its record's ID.
// name is a JSON file, or a folder or zip of them. skipped counts the other records.
func Read(name string, limit int64) (malicious map[string]string, skipped int, err error) {
	files := os.DirFS(filepath.Dir(name))
	root := filepath.Base(name)
	if strings.EqualFold(filepath.Ext(name), ".zip") {
		archive, err := zip.OpenReader(name)
		if err != nil {
			return nil, 0, fmt.Errorf("%s: %w", name, err)
		}
		defer archive.Close() //nolint:errcheck // it was only read
		files = archive
		root = "."
	}
	malicious = map[string]string{}
	err = fs.WalkDir(files, root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || (file != root && !strings.EqualFold(path.Ext(file), ".json")) {
			return err
		}
		records, err := readFile(files, file, limit)
		if problem.Refused(err) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s is not OSV: %w", file, err)
		}
		for _, r := range records {
			if !r.malicious() {
				skipped++
				continue
			}
			for _, a := range r.Affected {
				for _, pattern := range a.patterns() {
					if policy.Identify(pattern).Name == "" || a.Package.Ecosystem == "" || strings.Contains(pattern, " ") {
						return fmt.Errorf("%s: record %s does not name a package (%s)", file, r.ID, pattern)
					}
					malicious[pattern] = r.ID
				}
			}
		}
		return nil
	})
	if err == nil && len(malicious) == 0 {
		err = fmt.Errorf("%s has no record of a malicious package", name)
	}
	return malicious, skipped, err
}

func readFile(files fs.FS, name string, limit int64) (records []record, err error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, problem.Refuse("%s: it is over the limit of %d bytes for a document", name, limit).
			Hint("the limits block of the policy can raise it")
	}
	if data = bytes.TrimSpace(text.TrimBOM(data)); bytes.HasPrefix(data, []byte("[")) {
		return records, json.Unmarshal(data, &records)
	}
	for values := json.NewDecoder(bytes.NewReader(data)); ; {
		var r record
		if err := values.Decode(&r); err == io.EOF {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, r.Vulns...)
		if r.ID != "" {
			records = append(records, r)
		}
	}
}

func (r record) malicious() bool {
	const embeddedMaliciousCode = "CWE-506"
	return r.Withdrawn == "" && (slices.Contains(r.DatabaseSpecific.CWEs, embeddedMaliciousCode) ||
		slices.ContainsFunc(append(r.Aliases, r.ID), func(id string) bool { return strings.HasPrefix(id, "MAL-") }))
}

func (a affected) patterns() (patterns []string) {
	ecosystem := strings.ToLower(a.Package.Ecosystem)
	ecosystem = cmp.Or(purlTypes[ecosystem], ecosystem)
	add := func(version string) {
		patterns = append(patterns, policy.Pattern{Ecosystem: ecosystem, Name: a.Package.Name, Version: version}.String())
	}
	for _, version := range a.Versions {
		add(version)
	}
	for _, r := range a.Ranges {
		if r.Type == "GIT" {
			continue
		}
		var bounds []string
		open := false
		for _, e := range slices.SortedStableFunc(slices.Values(r.Events), order(ecosystem)) {
			switch {
			case e.Introduced != "" && !open:
				bounds = nil
				open = true
				if e.Introduced != fromTheStart {
					bounds = []string{">=" + e.Introduced}
				}
			case e.Fixed != "" && open:
				add(strings.Join(append(bounds, "<"+e.Fixed), ","))
				open = false
			case e.LastAffected != "" && open:
				add(strings.Join(append(bounds, "<="+e.LastAffected), ","))
				open = false
			}
		}
		if open {
			add(strings.Join(bounds, ","))
		}
	}
	if len(patterns) == 0 {
		add("")
	}
	return patterns
}
