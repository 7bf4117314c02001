package npm

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
)

// ownPackageJSON matches the package.json at the top of an archive, which is the only one that a packer rewrites.
const ownPackageJSON = "package/package.json"

// normalisations are few, since a recipe can use the authors' own packer and cleaner. The manual gives the reason for each.
var normalisations = []compare.Normalisation{
	{Name: "package.json layout", Members: ownPackageJSON, Apply: withoutLayout},
	{Name: "package.json gitHead", Members: ownPackageJSON, Apply: withoutGitHead},
}

// strictMembers reads only an object that every parser reads alike: one with no repeated key at any depth, in valid UTF-8.
func strictMembers(content []byte) ([]member, bool) {
	if !jsontext.Value(content).IsValid() {
		return nil, false
	}
	members, err := membersOf(content)
	return members, err == nil
}

// withoutLayout drops the space between tokens, and sorts the outermost keys. Below them order can matter, as it does in exports.
func withoutLayout(file compare.Member) []byte {
	members, ok := strictMembers(file.Content)
	if !ok {
		return file.Content
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	object := objectOf(members)
	if object.Compact() != nil {
		return file.Content
	}
	return object
}

// withoutGitHead drops the ID of the commit, which lerna writes in. A gitHead of any other form stays.
func withoutGitHead(file compare.Member) []byte {
	members, _ := strictMembers(file.Content)
	at := slices.IndexFunc(members, func(m member) bool {
		return m.name == "gitHead" && m.value.Kind() == '"' && ecosystem.IsCommit(strings.Trim(string(m.value), `"`))
	})
	if at < 0 {
		return file.Content
	}
	return objectOf(slices.Delete(members, at, at+1))
}
