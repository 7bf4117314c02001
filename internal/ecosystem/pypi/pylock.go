package pypi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type standardFile struct {
	Name, URL, Path, Subdirectory string
	Hashes                        map[string]string
}

func (f standardFile) hash() string {
	for _, algorithm := range []string{"sha256", "sha512"} {
		// The specification only recommends lower case.
		if sum := cmp.Or(f.Hashes[algorithm], f.Hashes[strings.ToUpper(algorithm)]); sum != "" {
			return algorithm + ":" + sum
		}
	}
	return ""
}

type standardPackage struct {
	Name, Version, Marker, Index string
	Wheels                       []standardFile
	Sdist, Archive, Directory    *standardFile
	VCS                          *struct {
		Type, URL, Subdirectory string
		Commit                  string `toml:"commit-id"`
	}
}

// readStandard reads PEP 751's lockfile, and installs its default groups and dev.
func (l *lock) readStandard() error {
	var file struct {
		Version  string   `toml:"lock-version"`
		Python   string   `toml:"requires-python"`
		Groups   []string `toml:"default-groups"`
		Packages []standardPackage
	}
	if err := ecosystem.DecodeTOML(l.file.Data, &file); err != nil {
		return err
	}
	if !strings.HasPrefix(file.Version, "1.") {
		return cmp.Or[error](ecosystem.CheckText(l.file.Data), problem.Fail("its lock-version is %q, not 1", file.Version).
			Hint("upgrade provgate"))
	}
	l.Python = file.Python
	l.Groups = splitExtras(strings.Join(append(file.Groups, "dev"), ","))
	for _, p := range file.Packages {
		r, err := l.addRoot(p.Name, p.Version, p.Marker)
		if err == nil {
			err = r.addStandard(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *release) addStandard(p standardPackage) error {
	switch direct := cmp.Or(p.Archive, p.Directory); {
	case p.VCS != nil && p.VCS.Type != "git":
		return problem.Fail("%s comes from %s, which cannot be pinned", r, p.VCS.Type).Hint("use an archive of that revision")
	case p.VCS != nil:
		r.Subdirectory = p.VCS.Subdirectory
		return r.addAddress(gitAddress(p.VCS.URL, p.VCS.Commit), "")
	case direct != nil:
		r.Subdirectory = direct.Subdirectory
		return r.addAddress(cmp.Or(direct.Path, direct.URL), direct.hash())
	}
	index, err := indexURL(p.Index)
	files := p.Wheels
	if p.Sdist != nil {
		files = append(files, *p.Sdist)
	}
	for _, file := range files {
		name := cmp.Or(file.Name, baseOf(file.URL))
		switch {
		case file.Path != "" && file.URL == "":
			err = cmp.Or(err, r.addAddress(file.Path, file.hash()))
		case versionOf(r.Name, name) == "" && file.hash() == "":
			err = cmp.Or(err, fmt.Errorf("%s has a file with no name and no hash", r))
		case file.URL == "" || versionOf(r.Name, baseOf(file.URL)) == "" ||
			strings.HasSuffix(name, "-py3-none-any.whl") && !strings.HasSuffix(file.URL, name):
			// Some tools make up a name and an address around a real hash.
			err = cmp.Or(err, r.addFile(index, "", file.hash(), ""))
		default:
			r.Version = cmp.Or(r.Version, versionOf(r.Name, name))
			err = cmp.Or(err, r.addFile(index, name, file.hash(), file.URL))
		}
	}
	if len(files) == 0 {
		err = cmp.Or(err, r.addFile(index, "", "", ""))
	}
	return err
}
