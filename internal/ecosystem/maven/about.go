package maven

import (
	"io"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// aboutIn reads what a POM says of itself. What it inherits from a parent is shown with that parent, which is a package too.
func aboutIn(pom io.ReaderAt) ecosystem.About {
	const mostRead = 1 << 20
	var described struct {
		Licences     []string `xml:"licenses>license>name"`
		Organization string   `xml:"organization>name"`
	}
	data, _ := io.ReadAll(io.NewSectionReader(pom, 0, mostRead)) // what cannot be read is unknown
	_ = newDecoder(data).Decode(&described)                      // likewise
	return ecosystem.About{Author: described.Organization, Licence: strings.Join(described.Licences, ", ")}
}
