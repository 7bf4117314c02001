// Package plugin admits plugins: it ties an artifact to a signed block when it is added, and again at every run.
//
// [ParseSource] reads what a user asks to add: a release, an archive or an image. What a plugin asks for grants
// nothing, since a stranger wrote it: only its block in the signed policy does.
package plugin

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/admit"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/oci"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
)

// A Source is what a user asks to add. One of its fields is set.
type Source struct {
	release policy.Pattern
	archive string
	image   string
}

// CheckName reports a name that cannot be a plugin's. A name is a folder's too.
func CheckName(name string) error {
	if name == "" || len(name) > 100 || !ecosystem.Only(name, "-_.") || strings.ContainsAny(name[:1], "-.") {
		return problem.Fail("%q cannot be a plugin's name", name).Hint("use letters, digits, -, _ and ., and start with a letter")
	}
	return nil
}

// ParseSource takes a file's path from dir.
func ParseSource(given, dir string) (source Source, err error) {
	if strings.HasPrefix(given, "pkg:") {
		source.release, err = admit.ParseRelease(given)
		return source, err
	}
	file := given
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		source.archive, err = filepath.Abs(file)
		return source, err
	}
	// A mistyped file's name must not be sent to a registry.
	looksLikeFile := slices.Contains([]string{".tgz", ".gz", ".tar", ".zip", ".whl"}, filepath.Ext(given)) || strings.HasPrefix(given, ".") ||
		filepath.IsAbs(given)
	host, _, _ := strings.Cut(given, "/")
	if hint := admit.PurlHint(given); hint != "" && !looksLikeFile {
		return source, problem.Fail("%q is no file, purl or image reference", given).Hint("%s", hint)
	}
	if looksLikeFile || (!strings.ContainsAny(host, ".:") && !strings.ContainsAny(given, ":")) {
		return source, problem.Fail("%q is no file, purl or image reference", given).
			Hint("write it like ./scanner.tgz, pkg:npm/scanner@1.4.0, pkg:pypi/scanner or oci.acme.test/acme/scanner:1.4")
	}
	_, err = oci.ParseReference(given)
	return Source{image: given}, err
}
