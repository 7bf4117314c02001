package admit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/provgate/provgate/internal/approve"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/project"
	"github.com/provgate/provgate/internal/session"
	"github.com/provgate/provgate/internal/text"
	"github.com/provgate/provgate/manifest"
)

// The limits of a parcel.
const (
	maxParcelFiles = 5000
	maxParcelBytes = 16 << 20
	maxParcelDepth = 32
)

var (
	// A variable in a login's place is no secret, and a lockfile's key may depend on it.
	loginInAddress = text.Pattern(`(?i)(https?://)[^/\s"'$]+@|(\w://)[^/\s"']*:[^/\s"'$]+@`)
	secretSetting  = text.Pattern(`(?im)^.*(token|password|secret|_key)\w*["']?\s*=.*\n?`)
)

// A parcel is the part of a checkout that a lockfile's request is read from. It travels with a queued proposal.
//
// To its signer it is a stranger's branch. It has only plain files and folders, and is read as any checkout is.
type parcel struct {
	// Name is that of the project's folder, and Dir is the lockfile's folder in it.
	Name string `json:"name"`
	Dir  string `json:"dir"`
	// Files goes by paths from the project's folder. One that ends in a slash is a folder.
	Files map[string][]byte `json:"files"`
}

func (c *Candidate) isOfCheckout() bool {
	return c.lock.Root != "" && !c.lock.Standalone && !approve.IsNamed(c.manifest.Key)
}

// pack returns the parcel for a candidate, or an error that says why its signers need a checkout.
func pack(s *session.Session, lock ecosystem.Lockfile, m *manifest.Manifest) (*parcel, error) {
	p := packer{session: s, lock: lock, isOurs: s.Secrets()}
	dir, _ := filepath.Rel(lock.Root, lock.Dir) // both are absolute
	p.parcel = parcel{Name: "project", Dir: dir, Files: map[string][]byte{}}
	if lock.Ecosystem.Traits().Recorded {
		p.Name = filepath.Base(s.Project.Root) // a recording may be filed under it
	}
	names, err := carriedNames(lock, m)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := p.add(name); err != nil {
			return nil, err
		}
	}
	work, discard, err := s.Throwaway()
	if err != nil {
		return nil, err
	}
	defer discard()
	unpacked, err := p.unpack(s, work)
	if err != nil {
		return nil, err
	}
	if _, err := findLockfile(unpacked, m); err != nil {
		return nil, errors.New("it cannot be read from the files that a proposal may carry")
	}
	return &p.parcel, nil
}

// carriedNames returns the paths of the files that a request may be read from. Not all of them exist.
func carriedNames(lock ecosystem.Lockfile, m *manifest.Manifest) (paths []string, err error) {
	traits := lock.Ecosystem.Traits()
	names := lock.AndAbove(traits.Carry.Settings...)
	for name := range lock.Files() {
		names = append(names, name)
	}
	if lock.Tool != "" {
		names = append(names, traits.Lockfiles...) // they show which tool the project uses
	}
	for _, p := range m.Packages {
		if name, local := strings.CutPrefix(p.URL, "file:"); local {
			names = append(names, name)
		}
	}
	if traits.Carry.Named != nil && lock.IsLockfile() {
		inputs, err := ecosystem.ReadInputs(lock.Dir, traits.Carry.Named.Carried(lock), maxParcelBytes)
		if err != nil {
			return nil, err
		}
		for name := range inputs {
			if slices.ContainsFunc(traits.Carry.Only, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) }) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(lock.Dir, name))
	}
	if len(traits.Declaring) == 0 {
		return paths, nil
	}
	// The members of a workspace, and the folders that it depends on, may lie anywhere in the project.
	err = filepath.WalkDir(lock.Root, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, entry.IsDir() && file != lock.Root && (entry.Name() == ".git" || project.Generated(file)):
			return fs.SkipDir
		case traits.Declares(entry.Name()) && !slices.Contains(traits.Lockfiles, entry.Name()):
			paths = append(paths, file)
		}
		return nil
	})
	return paths, err
}

// A packer fills a parcel, and keeps secrets out of it.
type packer struct {
	parcel
	session *session.Session
	lock    ecosystem.Lockfile
	// isOurs tells provgate's own keys.
	isOurs func(fs.FileInfo) bool
	size   int64
}

func (p *packer) add(file string) error {
	name, _ := filepath.Rel(p.lock.Root, file) // both are absolute
	_, done := p.Files[name]
	// A link could give any file a harmless name.
	real, _ := filepath.EvalSymlinks(file)
	info, err := os.Stat(file)
	if done || !isPlain(name) || err != nil || !info.Mode().IsRegular() || path.Base(real) != path.Base(file) || p.isOurs(info) {
		return nil // pack finds out whether it is missed
	}
	if p.size += info.Size(); p.size > maxParcelBytes {
		return errParcelTooLarge
	}
	opened, _, err := ecosystem.OpenProjectFile(p.lock.Root, name)
	if err != nil {
		return err
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, info.Size()))
	if err != nil {
		return err
	}
	if p.Files[name], err = p.withoutSecrets(file, content); err != nil {
		return err
	}
	if p.lock.Ecosystem.Traits().Declares(path.Base(name)) {
		p.addMarks(path.Dir(name))
	}
	return nil
}

func (p *packer) addMarks(dir string) {
	for _, mark := range p.lock.Ecosystem.Traits().Carry.Marks {
		name := path.Join(dir, mark)
		info, err := os.Lstat(filepath.Join(p.lock.Root, name))
		if err != nil || info.IsDir() != strings.HasSuffix(mark, "/") {
			continue
		}
		if info.IsDir() {
			name += "/"
		}
		if _, carried := p.Files[name]; !carried {
			p.Files[name] = nil
		}
	}
}

func (p *packer) withoutSecrets(file string, content []byte) ([]byte, error) {
	traits := p.lock.Ecosystem.Traits()
	declares := traits.Declares(path.Base(file))
	isSettings := slices.ContainsFunc(traits.Carry.Settings, func(name string) bool { return strings.HasSuffix(file, "/"+name) })
	pinsTool := p.lock.Tool != "" && file == filepath.Join(p.lock.Dir, p.lock.File) && !declares
	dir := p.lock.Dir
	if isSettings {
		dir = path.Dir(file)
	}
	config, err := p.session.Sources.Config(p.lock.Ecosystem, dir)
	if err != nil {
		return nil, err
	}
	if seenInSandbox, hides := config.Secrets[file]; hides {
		content = seenInSandbox
	}
	isBinary := slices.Contains(content, 0)
	switch {
	case isBinary && (declares || isSettings || pinsTool):
		return nil, fmt.Errorf("%s is not UTF-8, so a login in it could not be left out", path.Base(file))
	case isBinary, path.Ext(file) == ".patch":
		return content, nil // an archive or a patch is pinned byte for byte
	case isSettings, pinsTool:
		content = secretSetting().ReplaceAll(content, nil)
	}
	return loginInAddress().ReplaceAll(content, []byte("$1$2")), nil
}

var errParcelTooLarge = problem.Refuse("the files for the proposal: there may be at most %d, with %d MiB in all",
	maxParcelFiles, maxParcelBytes>>20)

// isPlain reports whether git could check a path out. It keeps .git to itself, where a file could steer it.
func isPlain(name string) bool {
	parts := strings.Split(name, "/")
	isGit := func(part string) bool { return strings.EqualFold(part, ".git") }
	return fs.ValidPath(name) && len(parts) <= maxParcelDepth && !slices.ContainsFunc(parts, isGit)
}

// unpack writes the parcel into an empty folder, and returns a session for that project.
func (p *parcel) unpack(s *session.Session, work string) (*session.Session, error) {
	if err := p.write(filepath.Join(work, "carried")); err != nil {
		return nil, err
	}
	root, err := filepath.EvalSymlinks(filepath.Join(work, "carried", p.Name))
	if err != nil {
		return nil, err
	}
	return s.In(root, filepath.Join(root, p.Dir)), nil
}

func (p *parcel) write(dir string) error {
	size := 0
	for name, content := range p.Files {
		size += len(content)
		if !isPlain(strings.TrimSuffix(name, "/")) {
			return problem.Refuse("the proposal: it carries %q, which no checkout could have", name)
		}
	}
	if !isPlain(p.Name) || path.Base(p.Name) != p.Name || p.Name == "." || !isPlain(p.Dir) {
		return problem.Refuse("the proposal: its folder %q is none that a checkout could have", p.Name+"/"+p.Dir)
	}
	if len(p.Files) > maxParcelFiles || size > maxParcelBytes {
		return errParcelTooLarge
	}
	if err := os.MkdirAll(filepath.Join(dir, p.Name, p.Dir), 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(filepath.Join(dir, p.Name))
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range p.Files {
		err := root.MkdirAll(path.Dir(name), 0o755)
		if err == nil && !strings.HasSuffix(name, "/") {
			err = root.WriteFile(name, content, 0o644)
		}
		if err != nil {
			return problem.Refuse("the proposal: its files cannot be unpacked: %w", err)
		}
	}
	return nil
}
