package npm

import (
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/treestore"
)

// credits are the fields of a release that say whose it is. Each has had several forms, and none may fail an approval.
type credits struct {
	User     any `json:"_npmUser"`
	Author   any `json:"author"`
	Licence  any `json:"license"`
	Licences any `json:"licenses"`
}

func (c credits) about() ecosystem.About {
	about := ecosystem.About{Publisher: worded(c.User, "name"), Author: worded(c.Author, "name"), Licence: worded(c.Licence, "type")}
	if user, _ := c.User.(map[string]any); user["trustedPublisher"] != nil {
		about.Publisher += " (trusted publisher)"
	}
	return about.Or(ecosystem.About{Licence: worded(c.Licences, "type")})
}

// worded reads a value that is a string, an object with the string under key, or a list of those.
func worded(value any, key string) string {
	switch value := value.(type) {
	case string:
		return value
	case map[string]any:
		word, _ := value[key].(string)
		return word
	case []any:
		var words []string
		for _, item := range value {
			words = append(words, worded(item, key))
		}
		return strings.Join(words, ", ")
	}
	return ""
}

func aboutIn(document []byte) ecosystem.About {
	var c credits
	_ = json.Unmarshal(document, &c, ecosystem.Lenient) // what cannot be read is unknown
	return c.about()
}

// aboutArchive reads a tarball. Only the registry can say who published a tarball, whatever its package.json claims.
func aboutArchive(files *treestore.Unit) ecosystem.About {
	document, _ := ecosystem.ReadUnitFile(files, "package.json") // Inspect refuses one that cannot be read
	about := aboutIn(document)
	about.Publisher = ""
	return about
}
