package ecosystem

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/package-url/packageurl-go"

	"github.com/provgate/provgate/internal/osv"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// A Lockfile is a project's request, not yet understood.
type Lockfile struct {
	Ecosystem Ecosystem
	// Root is the project's. Dir lies in it, and no file outside it is read.
	Root, Dir, File string
	Data            []byte
	// Others holds the files that were gathered, by path from Dir.
	Others map[string][]byte
	// Variables has a key for each variable that those files use. Its value is the user's if the policy grants it, and else empty.
	Variables map[string]string
	// Limit bounds each file.
	Limit int64
	// Packages is the policy's limit on them. Zero stands for the default.
	Packages int64
	// Aside marks one that is not in or above the current folder.
	Aside bool
	// Need is that of the command at hand.
	Need Need
	// Declared marks a project that keeps no lockfile: File only declares its dependencies. See [Resolver].
	Declared bool
	// Resolved marks the lockfile that a [Locking] has printed. It is on no disk, so a plan must keep what later stages need of it.
	Resolved bool
	// Tool, if set, makes this the request for that program, and Data the pin that File has for it. See [Toolbox].
	Tool string
	// Recorded, if set, are the commands that it is being approved for.
	Recorded [][]string
	// Spare is that of its ToolPin.
	Spare bool
	// Brought names the tools that are mounted for it, and stand first on PATH in its steps.
	Brought []string
	// Standalone marks the request for a tool of the user's own. File and Data are then its name. See [Standalone].
	Standalone bool
}

// Release words a tool's request for the user, without any hash.
func (l *Lockfile) Release() string {
	name, _, _ := strings.Cut(string(l.Data), "+")
	return name
}

// IsLockfile reports whether l is one in the usual sense, or stands for one.
func (l *Lockfile) IsLockfile() bool { return l.File != "" && l.Tool == "" && !l.Standalone }

// Request returns what the lockfile asks for.
func (l *Lockfile) Request() (*Request, error) {
	read := l.Ecosystem.Read
	if l.Declared {
		read = l.Ecosystem.Traits().Resolver.Read
	} else if l.Tool != "" {
		read = l.Ecosystem.Traits().Toolbox.Read
	} else if l.Standalone {
		read = readStandalone
	}
	request, err := read(*l)
	if err != nil {
		return nil, err
	}
	if request.Name == "" {
		request.Name = filepath.Base(l.Dir)
		request.Unnamed = true
	}
	if l.Packages == 0 {
		return request, nil // approval has the policy's limit
	}
	return request, CheckPackages(l.File, len(request.Pins), l.Packages)
}

// ReadFile reads another text file of the project, by its path from Dir.
func (l *Lockfile) ReadFile(name string) ([]byte, error) {
	data, err := l.readBytes(name)
	// Read as one line, a file that starts with a comment would lock nothing.
	if !bytes.Contains(data, []byte("\n")) {
		data = text.Unix(data)
	}
	return data, err
}

func (l *Lockfile) readBytes(name string) ([]byte, error) {
	return ReadProjectFile(l.Root, path.Join(".", strings.TrimPrefix(l.Dir, l.Root), name), l.Limit)
}

// Gather adds those of the named files to Others that exist.
func (l *Lockfile) Gather(names ...string) error {
	for _, name := range names {
		data, err := l.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if l.Others == nil {
			l.Others = map[string][]byte{}
		}
		l.Others[path.Clean(name)] = data
	}
	return nil
}

// PinFile gives one of the project's own archives the digest that it has now, unless the lockfile gives one.
func (l *Lockfile) PinFile(pin *Pin) error {
	name, local := strings.CutPrefix(pin.URL, "file:")
	if !local || pin.Digest != "" {
		return nil
	}
	content, err := l.readBytes(name)
	if err != nil {
		return l.Unusable(name, problem.Fail("%w", err).Hint("%s names that file", l.File))
	}
	pin.Digest = manifest.Sum(content)
	return nil
}

// Files returns the lockfile and all that was gathered, by path.
func (l *Lockfile) Files() map[string][]byte {
	files := map[string][]byte{l.File: l.Data}
	maps.Copy(files, l.Others)
	return files
}

// keyRules changes when a request's key comes to cover more, so that no lockfile keeps the key that was remembered for it.
const keyRules = "2"

// Fingerprint changes with any byte of the files that Read depends on.
func (l *Lockfile) Fingerprint() string {
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%s %s %q %q %d\n", keyRules, l.Ecosystem.Platform(l.Dir), l.Tool, l.File, len(l.Data))
	_, _ = h.Write(l.Data)
	for name, data := range InOrder(l.Others) {
		_, _ = fmt.Fprintf(h, "%q %d\n", name, len(data))
		_, _ = h.Write(data)
	}
	for name, value := range InOrder(l.Variables) {
		_, _ = fmt.Fprintf(h, "$%s=%q\n", name, value)
	}
	return fmt.Sprintf("%s-%x", l.Ecosystem.Name(), h.Sum(nil))
}

// ErrUnusable matches the error of a lockfile that cannot be read, or that this machine lacks the tools for.
var ErrUnusable = errors.New("cannot use")

// Unusable words a mistake in one of a lockfile's files. A refusal passes through.
func (l *Lockfile) Unusable(file string, err error) error {
	if problem.Refused(err) {
		return err
	}
	failure := problem.Fail("%w %s: %w", ErrUnusable, file, err)
	if len(problem.Hints(err)) > 0 {
		return failure
	}
	if l.Optional() {
		return failure.Hint("correct that file")
	}
	return failure.Hint("restore it from version control, or write it anew: %s", l.Ecosystem.Remedy(Want{Lockfile: l.File}))
}

// A Request is what a lockfile asks for.
type Request struct {
	Key string
	// Name is what the project's files call it. If none does, it is Unnamed, and Lockfile.Request calls it after its folder.
	Name    string
	Unnamed bool
	Pins    []*Pin
	// Index is a registry that the lockfile wants every name from. Pooled are more that it wants searched.
	Index  string
	Pooled []string
	// Notes are things the approver should know that are no reason to refuse.
	Notes []string
	// Unlocked says what the project declares and the lockfile lacks.
	Unlocked []string
	// Unpinned says that the project leaves a version open, so that a resolver chooses it.
	Unpinned bool
	// Unvouched, if set, names something that only the lockfile says, and that no approval of its packages can vouch for.
	// It returns "" if there is nothing, and may read the pins' files.
	Unvouched func() (string, error)
	// Reusable says that the plan must tell under which names it installs packages, since other lockfiles may use them.
	Reusable bool
	// Locking, if set, writes the lockfile that has the pins. The request then takes only Key and Name from this one.
	Locking *Locking
	// Choice, if set, adds a pin whose version is still open.
	Choice *Choice
	// Rounds name the pins that only a resolver can. They follow one another, once Pins are checked.
	Rounds []Round
	// Plan checks the request against the unpacked artifacts and returns the manifest's plan.
	Plan func() ([]byte, error)
}

// Keep adds a pin, unless byPURL shows that the request has that artifact, and returns the one that it has.
func (r *Request) Keep(byPURL map[string]*Pin, pin *Pin) *Pin {
	if byPURL[pin.PURL] == nil {
		byPURL[pin.PURL] = pin
		r.Pins = append(r.Pins, pin)
	}
	return byPURL[pin.PURL]
}

// A Choice picks one of the releases of a name that the policy accepts.
type Choice struct {
	Ask  Ask
	Take func(*Offer) error
}

// A Round returns the steps that a request needs next. Its caller records each.
type Round func() ([]Resolution, error)

// A Resolution is a step that resolves, with what to do with its result.
type Resolution struct {
	Step Step
	// Take adds to the request what the step printed and fetched. It is told of a failure too, and may forgive that.
	Take func(stdout []byte, fetched []*Pin, failure error) error
}

// Key digests the values that decide what an ecosystem installs.
func Key(ecosystem string, values ...any) string {
	h := sha256.New()
	_ = json.MarshalWrite(h, values, json.Deterministic(true), Lenient) // plain values, into a hash
	return fmt.Sprintf("%s-%x", ecosystem, h.Sum(nil))
}

// Pinned returns all that a lockfile says of its pins, in an order of their own, for Key.
func Pinned(pins []*Pin) (said []string) {
	for _, pin := range pins {
		said = append(said, fmt.Sprintf("%q", []any{pin.PURL, pin.Digest, pin.SHA1, pin.Checksum, pin.Index, pin.Aliases}))
	}
	slices.Sort(said)
	return said
}

// A Pin is one artifact on its way to approval. The lockfile fills in part of Package.
type Pin struct {
	manifest.Package
	// Registry is false for an artifact that is pinned by its address, in Package.URL.
	Registry bool
	// Index is the registry that the lockfile says it is from, if it says.
	Index string
	// Foreign marks an artifact that need not be unpacked, such as one that only other platforms install.
	Foreign bool
	// Dispensable marks one of a release's many files. If the source lists others of them but
	// not this one, it is Dropped, with a note.
	Dispensable, Dropped bool
	// Expendable marks one that is Dropped whenever the source lacks it, since no lockfile has asked for it.
	Expendable bool
	// Inherited marks one that only other packages ask for, where no plan says who needs what.
	Inherited bool
	// Remarks are reasons for the approver to look at it.
	Remarks []string
	// Advisories are what the policy's feed says of it and of what it bundles, worst first.
	Advisories []osv.Advisory
	// Gap, if set, says what could not be checked. Pins with the same gap share one note.
	Gap string
	// Facts are lines for its review that are no reason for concern.
	Facts []string
	// About is what its archive says of itself.
	About About
	// Earlier are the versions that it may be compared with. See Listing.Earlier.
	Earlier []string
	// Checked says that its facts have been established. Refusal is why it cannot be approved, if that has been found.
	Checked bool
	Refusal error
	// Listed is the source's word on it, if the source has this version.
	Listed *Listing
	// Files returns the artifact unpacked, fetching it if need be.
	Files func() (*treestore.Unit, error)
	// PlanAhead, if set, does the pin's share of the request's Plan. It may be called once the pin has passed its checks.
	PlanAhead func()
}

// A Listing is what a source's metadata says about one artifact.
type Listing struct {
	manifest.Package
	// Elsewhere is the address on another host that the source gave for the file, if URL is only where a mirror would have it.
	Elsewhere string
	// About is for the review. Earlier has the same by version, for those of Pin.Earlier that the source told of anyway.
	About   About
	Earlier map[string]About
	// Claims is the ecosystem's own record of signatures, not yet verified.
	Claims any
	// Examine, if set, checks the bytes against what is no digest of them, and may complete the pin.
	Examine func(blob *os.File) error
}

// PURL writes a package URL. qualifiers alternates keys and values, and an empty value leaves its key out.
func PURL(ecosystem, name, version string, qualifiers ...string) string {
	var kept packageurl.Qualifiers
	for pair := range slices.Chunk(qualifiers, 2) {
		if pair[1] != "" {
			kept = append(kept, packageurl.Qualifier{Key: pair[0], Value: pair[1]})
		}
	}
	namespace, base := path.Split(name)
	return packageurl.NewPackageURL(ecosystem, strings.TrimSuffix(namespace, "/"), base, version, kept, "").ToString()
}

// RegistryPin returns the pin of a release, or of one of its files. qualifiers are those of PURL.
func RegistryPin(ecosystem, name, version, file string, qualifiers ...string) *Pin {
	purl := PURL(ecosystem, name, version, qualifiers...)
	return &Pin{Registry: true, Package: manifest.Package{PURL: purl, Name: name, Version: version, File: file}}
}

// AddressPin returns the pin of a URL, a file: or a git+URL#COMMIT.
func AddressPin(ecosystem, name, version, address string) *Pin {
	qualifier := "download_url"
	if strings.HasPrefix(address, "git+") {
		qualifier = "vcs_url"
	}
	return &Pin{
		Package: manifest.Package{PURL: PURL(ecosystem, name, version, qualifier, address), Name: name, Version: version, URL: address},
	}
}

// IsCommit reports whether s is a whole git object name.
func IsCommit(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// Only reports whether s holds nothing but ASCII letters, digits and the given marks.
func Only(s, marks string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune(marks, r)
	})
}

// Nearest returns the last of the lockfiles that is an ecosystem's, whose configuration its tools would read.
// If there is none, the result has only the folder dir.
func Nearest(lockfiles []Lockfile, eco Ecosystem, dir string) Lockfile {
	for _, lock := range slices.Backward(lockfiles) {
		if lock.Ecosystem == eco && lock.IsLockfile() {
			return lock
		}
	}
	return Lockfile{Ecosystem: eco, Dir: dir}
}
