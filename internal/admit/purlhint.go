package admit

import (
	"strings"

	"github.com/provgate/provgate/internal/ecosystem/all"
)

// PurlHint says how a package's name is written as a purl. It is empty for what is no such name.
func PurlHint(name string) string {
	var purls []string
	for _, eco := range all.Ecosystems {
		purl := "pkg:" + eco.Name() + "/" + name
		if _, err := ParseRelease(purl); err == nil {
			purls = append(purls, purl)
		}
	}
	if len(purls) == 0 {
		return ""
	}
	return "for the package of that name, write " + strings.Join(purls, " or ")
}
