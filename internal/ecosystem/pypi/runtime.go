package pypi

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

const versionFile = ".python-version"

var pythonRuntime = ecosystem.Runtime{
	Name: "Python", Program: "python3", Line: 2, InOrder: true,
	Wishes: pythonWishes, Programs: installed, Managers: pythonManagers, Describe: describePython,
}

func pyenvRoot() string { return cmp.Or(os.Getenv("PYENV_ROOT"), ecosystem.InHome(".pyenv")) }

func pythonManagers() []ecosystem.VersionManager {
	ofUV := cmp.Or(os.Getenv("UV_PYTHON_INSTALL_DIR"), ecosystem.InDataHome("uv/python"))
	return append([]ecosystem.VersionManager{
		{Root: ofUV, Program: "uv", Command: "uv python install {version}"},
		{Root: pyenvRoot(), Releases: "versions", Command: "pyenv install {version}"},
	}, ecosystem.MiseAndAsdf("python", "python")...)
}

func describePython(file string) ecosystem.RuntimeRelease {
	found, err := probe(file)
	if err != nil {
		return ecosystem.RuntimeRelease{}
	}
	// pyenv names a release after its folder, and uv as in pypy@3.11.
	names := []string{filepath.Base(found.Prefix)}
	kind := found.Markers["implementation_name"]
	for _, separator := range []string{"", "-", "@"} {
		names = append(names, kind+separator+found.Markers["python_version"], kind+separator+found.version())
	}
	return ecosystem.RuntimeRelease{Program: file, Version: found.version(), Names: append(names, kind)}
}

func pythonWishes(place, lock ecosystem.Lockfile) []ecosystem.RuntimeWish {
	wishes := pythonPin(place, lock)
	if supported := lockedPython(lock); supported != "" {
		return append(wishes, supportWish(lock.FromRoot(lock.File), supported))
	}
	if lock.File != "" {
		place = lock
		place.Root = lock.Dir // a project further up has no say in this one
	}
	supported, folder, name := place.NearestVersion(ecosystem.VersionFile{Name: pyprojectFile, Read: declaredPython})
	if supported == "" {
		return wishes
	}
	folder.Root = lock.Root
	return append(wishes, supportWish(folder.FromRoot(name), supported))
}

func pythonPin(place, lock ecosystem.Lockfile) []ecosystem.RuntimeWish {
	own := ecosystem.VersionFile{Name: versionFile, Read: ecosystem.FirstWord}
	if lock.File != "" && lock.Has(versionFile) {
		place = lock
	}
	words, folder, name := place.NearestVersion(append([]ecosystem.VersionFile{own}, ecosystem.ToolVersionFiles("python")...)...)
	besideLockfile := func() bool {
		return (lock.File != "" && lock.Dir == folder.Dir) || slices.ContainsFunc(place.Ecosystem.Traits().Lockfiles, folder.Has)
	}
	if name == versionFile && ecosystem.IsPlainVersion(words) && besideLockfile() {
		return []ecosystem.RuntimeWish{lockfilesPin(folder.FromRoot(name), words)}
	}
	if isLeftToPyenv(words) {
		return nil
	}
	wishes := ecosystem.PinWish(folder.FromRoot(name), words)
	if len(wishes) > 0 && ecosystem.Only(words, ".-+@") && words[0] != '-' {
		wishes[0].Install = words
	}
	return wishes
}

// isLeftToPyenv reports whether words name Python 2 or a virtual environment. provgate uses neither, but a shim can.
func isLeftToPyenv(words string) bool {
	if words == "" || !ecosystem.Only(words, "._-") {
		return false
	}
	_, err := os.Stat(filepath.Join(pyenvRoot(), "versions", words, "pyvenv.cfg"))
	return err == nil || strings.HasPrefix(words, "2.")
}

// lockfilesPin is the wish of a .python-version that lies beside a lockfile. The environment is made for no other.
func lockfilesPin(file, version string) ecosystem.RuntimeWish {
	return ecosystem.RuntimeWish{File: file, Text: version, Version: version, Install: version, Pin: true, Hard: true, Heeded: true}
}

func supportWish(file, supported string) ecosystem.RuntimeWish {
	wish := ecosystem.RangeWish(file, supported, 2, func(version string) bool { return satisfies(version, supported) })
	wish.Hard = true
	wish.Heeded = true
	return wish
}

func declaredPython(data []byte) string {
	var project pyproject
	_ = ecosystem.DecodeTOML(data, &project) // reading the lockfile reports a broken one
	return project.python()
}

// lockedPython finds the versions that a lockfile supports without parsing all of it.
func lockedPython(lock ecosystem.Lockfile) string {
	var part struct {
		Requires string `toml:"requires-python"`
		Metadata struct {
			Versions string `toml:"python-versions"`
		}
	}
	switch lock.File {
	case uvLock, standardLock:
		head, _, _ := bytes.Cut(lock.Data, []byte("\n["))
		_ = ecosystem.DecodeTOML(append(slices.Clip(head), '\n'), &part)
	case poetryLock:
		_ = ecosystem.DecodeTOML(lock.Data[bytes.LastIndex(lock.Data, []byte("\n[metadata]"))+1:], &part)
	case pipenvLock:
		_, rest, _ := bytes.Cut(lock.Data, []byte(`"python_version":`))
		if quoted := strings.SplitN(string(rest[:min(len(rest), 32)]), `"`, 3); len(quoted) == 3 && ecosystem.IsPlainVersion(quoted[1]) {
			return "==" + quoted[1] + ".*"
		}
	}
	return cmp.Or(part.Requires, part.Metadata.Versions)
}
