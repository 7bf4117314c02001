package cargo

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/provgate/provgate/internal/compare"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/text"
)

// explicitManifest writes a packed Cargo.toml with all that cargo would infer from the crate's files spelled out, as newer cargos do.
// The result means to cargo what the original does, and every key that is not named here stays as it is.
func explicitManifest(m compare.Member) []byte {
	declared := packedManifest(m)
	if declared == nil {
		return m.Content
	}
	explicit, err := toml.Marshal(declared)
	if err != nil {
		return m.Content
	}
	return explicit
}

// packedManifest returns the explicit form of the Cargo.toml beside m, or nil if it is not as cargo writes them.
func packedManifest(m compare.Member) (declared table) {
	top := path.Dir(m.Name) + "/"
	body := withoutHeader(m.Read(top + manifestFile))
	if len(body) > maxManifest || hasComment(body) || ecosystem.DecodeTOML(body, &declared) != nil || declared.table("package") == nil {
		return nil
	}
	if keyBytes(map[string]any(declared), 0) > maxKeyBytes {
		return nil
	}
	var files crateFiles
	for name := range m.Files {
		if below, inside := strings.CutPrefix(name, top); inside {
			files = append(files, below)
		}
	}
	slices.Sort(files)
	own := declared.table("package")
	inferFile(own, "build", files, "build.rs")
	inferFile(own, "readme", files, "README.md", "README.txt", "README")
	for _, dependency := range declared.dependencies() {
		hyphenate(dependency, "default_features")
	}
	if !inferLibrary(declared, files) {
		return nil
	}
	for _, kind := range targetKinds {
		if !kind.infer(declared, files) {
			return nil
		}
	}
	return declared
}

// A manifest past these limits is compared as it is.
const maxManifest, maxKeyBytes = 256 << 10, 4 << 20

// keyBytes sums the lengths of all keys, each with those above it. Writing tables out repeats them, which can square a manifest's size.
func keyBytes(value any, above int64) (sum int64) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			sum += keyBytes(inner, above+int64(len(key))+1)
		}
	case []any:
		for _, inner := range value {
			sum += keyBytes(inner, above)
		}
	}
	return sum + above
}

// knownHeaders are the SHA-256 sums of the comments with which cargo has started a packed Cargo.toml, the newest first.
var knownHeaders = []string{
	"12763a375280d300266f02d0f0cca85b0825832753479bdc249f1bc99a676138",
	"a5d9d00d05680540231841615c6c1fac2fe6aeabf672458c2d00c5ecc743689b",
	"dd09a4f69e01326476dabe5f56b0f669a8aa65372c834db6c635e0112317d373",
}

var leadingComment = text.Pattern(`^(?:#.*\n)*`)

func withoutHeader(content []byte) []byte {
	header := leadingComment().Find(content)
	if !slices.Contains(knownHeaders, fmt.Sprintf("%x", sha256.Sum256(header))) {
		return content
	}
	return bytes.TrimPrefix(content, header)
}

// hasComment finds text that parsing would drop, and that cargo never writes.
func hasComment(content []byte) bool {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(content)
	for parser.NextExpression() {
		if leadsToComment(parser.Expression()) {
			return true
		}
	}
	return false
}

func leadsToComment(node *unstable.Node) bool {
	for ; node != nil; node = node.Next() {
		if node.Kind == unstable.Comment || leadsToComment(node.Child()) {
			return true
		}
	}
	return false
}

// crateFiles are the names in a crate, below its top folder.
type crateFiles []string

// find ignores case, as some file systems do, so that nothing that cargo could pick up there is overlooked.
func (files crateFiles) find(candidates ...string) string {
	for _, candidate := range candidates {
		if slices.ContainsFunc(files, func(file string) bool { return strings.EqualFold(file, candidate) }) {
			return candidate
		}
	}
	return ""
}

// inferFile spells out a key whose value is a file, true for the usual one, or false for none.
func inferFile(own table, key string, files crateFiles, usual ...string) {
	switch found := files.find(usual...); {
	case own[key] == true:
		own[key] = usual[0]
	case own[key] == nil && found != "":
		own[key] = found
	case own[key] == nil:
		own[key] = false
	}
}

// hyphenate gives keys their newer spelling. A table that has both keeps both.
func hyphenate(t table, keys ...string) {
	for _, older := range keys {
		if newer := strings.ReplaceAll(older, "_", "-"); t[older] != nil && t[newer] == nil {
			t[newer] = t[older]
			delete(t, older)
		}
	}
}
