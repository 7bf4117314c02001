package admit

import (
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestRequestsPurlKeepsItsSpelling(t *testing.T) {
	for _, c := range []struct{ kind, name, version, file string }{
		{"npm", "@acme/JSONStream", "1.0.0+build", ""},
		{"golang", "lib.test/Left", "v2.0.0+incompatible", "go.mod"},
		{"pypi", "left", "1!2.0+cpu", "left-1!2.0+cpu-py3-none-any.whl"},
	} {
		purl := ecosystem.PURL(c.kind, c.name, c.version, "file_name", c.file)
		got, err := releaseNamed(purl)
		if err != nil || got.Ecosystem.Name() != c.kind || got.Name != c.name || got.Version != c.version || got.File != c.file {
			t.Errorf("%s was read as %+v, %v", purl, got, err)
		}
	}
}
