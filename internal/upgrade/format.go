package upgrade

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// A format is a kind of file that is not text.
type format struct {
	name string
	// holdsCode marks programs, and the archives that may hold one.
	holdsCode bool
}

var (
	otherData = format{name: "binary data"}
	media     = format{name: "image, font or translation"}
)

// headSize is enough to tell each format.
const headSize = 512

// codeFormats are known by their first bytes, whatever a file is called.
var codeFormats = map[string][]string{
	"ELF":                  {"\x7fELF"},
	"Mach-O":               {"\xcf\xfa\xed\xfe", "\xce\xfa\xed\xfe", "\xfe\xed\xfa\xce", "\xfe\xed\xfa\xcf", "\xca\xfe\xba\xbf"},
	"Mach-O or Java class": {"\xca\xfe\xba\xbe"},
	"PE":                   {"MZ"},
	"WebAssembly":          {"\x00asm"},
	"archive": {
		"PK\x03\x04", "\x1f\x8b", "BZh", "\xfd7zXZ\x00", "\x28\xb5\x2f\xfd", "7z\xbc\xaf\x27\x1c", "Rar!\x1a\x07", "!<arch>\n", "LZIP",
	},
}

// mediaFormats must also have their usual endings.
var mediaFormats = map[string][]string{
	".png": {"\x89PNG"}, ".jpg": {"\xff\xd8\xff"}, ".jpeg": {"\xff\xd8\xff"}, ".gif": {"GIF8"},
	".webp": {"RIFF"}, ".ico": {"\x00\x00\x01\x00"},
	".woff": {"wOFF"}, ".woff2": {"wOF2"}, ".ttf": {"\x00\x01\x00\x00"}, ".otf": {"OTTO"}, ".mo": {"\xde\x12\x04\x95", "\x95\x04\x12\xde"},
}

// formatOf returns no format for text, and for data that it does not know.
func formatOf(name string, head []byte) format {
	startsWith := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	if bytes.IndexByte(head, 0) < 0 && isText(head) {
		return format{} // a sentence may start with MZ
	}
	for known, magics := range codeFormats {
		if slices.ContainsFunc(magics, startsWith) {
			return format{known, true}
		}
	}
	const tarMagicAt = 257
	if len(head) > tarMagicAt && bytes.HasPrefix(head[tarMagicAt:], []byte("ustar")) {
		return format{"archive", true}
	}
	if slices.ContainsFunc(mediaFormats[strings.ToLower(path.Ext(name))], startsWith) {
		return media
	}
	return format{}
}

// isText bears with a few odd bytes, or one NUL in a comment would keep a script out of the diff.
func isText(content []byte) bool {
	odd := 0
	for _, r := range string(content) {
		if r == utf8.RuneError || (r < ' ' && r != '\x1b' && (r < '\t' || r > '\r')) {
			odd++
		}
	}
	return odd <= len(content)/10
}
