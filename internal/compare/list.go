package compare

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"

	"github.com/provgate/provgate/internal/filetree"
)

// A checksum for each chunk locates a difference without holding the file.
const chunk = 256 << 10

// Names compress well and are held in memory, so they have a limit of their own.
const maxNames = 256 << 20

const badName = "its name leaves the package's folder, or means different things on different systems"

// A listing is all that is kept of an artifact.
type listing struct {
	*walker
	path    string
	entries []*entry
	byPath  map[string]*entry // by cleaned name
	parents map[string]bool
	folded  bool // two names differ only by case, or by how an accent is encoded
}

func list(name string, limits policy.Limits) (*listing, error) {
	l := &listing{path: name, byPath: map[string]*entry{}, parents: map[string]bool{}}
	buffer := make([]byte, 32<<10)
	var held int64
	var err error
	l.walker, err = walk(name, limits, func(e *entry, content io.Reader) error {
		e.name = strings.Clone(e.name)
		e.link = strings.Clone(e.link)
		l.entries = append(l.entries, e)
		held += int64(len(e.name) + len(e.link) + len(e.owner))
		for dir := path.Dir(path.Clean(e.name)); !l.parents[dir]; dir = path.Dir(dir) {
			l.parents[dir] = true
			held += int64(len(dir))
		}
		if held > maxNames {
			return problem.Refuse("the archive: the names of its entries and folders take more than %d MiB", maxNames>>20)
		}
		return e.hash(content, buffer)
	})
	if err != nil {
		return nil, err
	}
	l.index()
	return l, nil
}

func (e *entry) hash(content io.Reader, buffer []byte) error {
	sum := sha256.New()
	record := new(strings.Builder)
	isRecord, _ := path.Match("*.dist-info/RECORD", e.name)
	for {
		part := crc32.NewIEEE()
		to := io.MultiWriter(sum, part)
		if isRecord = isRecord && e.size < 16<<20; isRecord {
			to = io.MultiWriter(to, record)
		}
		n, err := io.CopyBuffer(to, io.LimitReader(content, chunk), buffer)
		if err != nil {
			return err
		}
		e.size += n
		e.chunks = append(e.chunks, part.Sum32())
		if n < chunk {
			break
		}
	}
	e.sum = [32]byte(sum.Sum(nil))
	e.sorted = e.sum
	if isRecord {
		lines := strings.Split(record.String(), "\n")
		// A quoted field that spans lines would make their order matter.
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Count(line, `"`)%2 == 1 }) {
			slices.Sort(lines)
			e.sorted = sha256.Sum256([]byte(strings.Join(lines, "\n")))
		}
	}
	// Up to a million entries are held, so long attributes are not.
	if all := strings.Join(e.attributes, "\n"); len(all) > 1024 {
		e.attributes = []string{fmt.Sprintf("%.40s… (sha256 %x)", all, sha256.Sum256([]byte(all)))}
	}
	return nil
}

// index also notes the entries that would unpack differently in another order.
func (l *listing) index() {
	lower := map[string]bool{}
	for _, e := range l.entries {
		name := e.key()
		if l.byPath[name] != nil {
			l.flaw(e.name, "two entries have this name")
			continue
		}
		if e.kind == hardLink && l.byPath[path.Clean(e.link)] == nil {
			l.flaw(e.name, "it is a hard link to no earlier entry")
		}
		l.byPath[name] = e
		l.folded = l.folded || lower[fold(name)]
		lower[fold(name)] = true
	}
	for _, e := range l.entries {
		if e.name != "" && e.kind != folder && e.kind != innerArchive && l.parents[path.Clean(e.name)] {
			l.flaw(e.name, "other entries lie below it, though it is no folder")
		}
	}
}

// fold gives one spelling to the names that are one file on macOS.
func fold(name string) string { return strings.ToLower(strings.ToUpper(norm.NFD.String(name))) }

func escapes(name string) bool {
	return name == "" || name[0] == '/' || strings.ContainsAny(name, "\\\x00") || filetree.Climbs(name)
}

// key keeps an inner archive apart from its own root folder.
func (e *entry) key() string {
	if e.kind == innerArchive {
		return e.name + "/"
	}
	return path.Clean(e.name)
}
