package ecosystem

import (
	"cmp"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// Upward yields the place l, and then each folder above it in the project.
func (l *Lockfile) Upward() iter.Seq[Lockfile] {
	return func(yield func(Lockfile) bool) {
		place := Lockfile{Ecosystem: l.Ecosystem, Root: l.Root, Dir: l.Dir, Limit: l.Limit}
		for yield(place) && len(place.Dir) > len(place.Root) {
			place.Dir = filepath.Dir(place.Dir)
		}
	}
}

// Has reports whether Dir has a file of that name.
func (l *Lockfile) Has(name string) bool {
	_, err := os.Lstat(filepath.Join(l.Dir, name))
	return err == nil
}

// Peek returns a file in Dir, or nil if it cannot be read. Looking first is quicker, since most that are sought are not there.
func (l *Lockfile) Peek(name string) []byte {
	if !l.Has(name) {
		return nil
	}
	data, _ := l.ReadFile(name) // whoever needs the file reports what is wrong with it
	return data
}

// FromRoot returns the path of a file in Dir from the project's root.
func (l *Lockfile) FromRoot(name string) string {
	return filepath.Join(".", strings.TrimPrefix(l.Dir, l.Root), name)
}

// A VersionFile is one in which a project names a runtime's release.
type VersionFile struct {
	Name string
	// Read returns the words for the release, or "".
	Read func(data []byte) string
}

// NearestVersion returns what the nearest of the files says, with its folder and its name. In one folder, the first counts.
func (l *Lockfile) NearestVersion(files ...VersionFile) (words string, place Lockfile, name string) {
	for place := range l.Upward() {
		for _, file := range files {
			if data := place.Peek(file.Name); data != nil {
				if words := file.Read(data); words != "" {
					return words, place, file.Name
				}
			}
		}
	}
	return "", *l, ""
}

// Uncommented yields the lines that have more than a comment, without it.
func Uncommented(data []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for line := range strings.Lines(string(text.Unix(data))) {
			line, _, _ = strings.Cut(line, "#")
			if line = strings.TrimSpace(line); line != "" && !yield(line) {
				return
			}
		}
	}
}

// FirstWord reads a file that holds nothing but a version, or several of which the first counts.
func FirstWord(data []byte) string {
	for line := range Uncommented(data) {
		return strings.Fields(line)[0]
	}
	return ""
}

// ToolVersionFiles returns those of mise and asdf, for a language that goes by any of the names.
func ToolVersionFiles(names ...string) []VersionFile {
	inMise := func(data []byte) string {
		var file struct{ Tools map[string]any }
		_ = DecodeTOML(data, &file) // mise reports a broken one
		var words string
		for _, name := range names {
			words = cmp.Or(words, miseVersion(file.Tools[name]), miseVersion(file.Tools["core:"+name]))
		}
		return words
	}
	inAsdf := func(data []byte) string {
		for line := range Uncommented(data) {
			if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(names, fields[0]) {
				return fields[1]
			}
		}
		return ""
	}
	return []VersionFile{{"mise.local.toml", inMise}, {"mise.toml", inMise}, {".mise.toml", inMise}, {".tool-versions", inAsdf}}
}

// miseVersion leaves a template to mise, which can run commands to fill it in.
func miseVersion(choice any) string {
	switch choice := choice.(type) {
	case string:
		if !strings.Contains(choice, "{") {
			return strings.TrimPrefix(choice, "prefix:")
		}
	case []any:
		if len(choice) > 0 {
			return miseVersion(choice[0])
		}
	case map[string]any:
		return miseVersion(choice["version"])
	}
	return ""
}

// PinWish returns the wishes for words that every version manager reads alike: a version, latest, or system, which asks for nothing.
// Any others are a name, which is only compared with those of the releases. So a path chooses nothing.
func PinWish(file, words string) []RuntimeWish {
	wish := RuntimeWish{File: file, Text: words, Pin: true}
	switch version := strings.TrimLeft(words, "vV"); {
	case words == "", words == "system":
		return nil
	case words == "latest":
		wish.Newest = true
	case IsPlainVersion(version):
		wish.Version = version
		wish.Install = version
	default:
		wish.Allows = func(r RuntimeRelease) bool { return slices.Contains(r.Names, words) }
	}
	return []RuntimeWish{wish}
}
