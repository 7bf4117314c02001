package maven

import (
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/ecosystem"
)

func TestAPOMNamesItsLicences(t *testing.T) {
	pom := "\ufeff" + `<?xml version="1.0" encoding="ISO-8859-1"?><project xmlns="http://maven.test/POM"><organization><name>Acme</name></organization>
		<licenses><license><name>EPL-2.0</name></license><license><name>MIT</name></license></licenses></project>`
	if about := aboutIn(strings.NewReader(pom)); about != (ecosystem.About{Author: "Acme", Licence: "EPL-2.0, MIT"}) {
		t.Error(about)
	}
}
