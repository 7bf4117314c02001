package gomod

import (
	"cmp"
	"go/version"
	"os"
	"path/filepath"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// firstSwitching is the first language version whose go switches toolchains, and whose toolchains are modules.
const firstSwitching = "go1.21"

// governing returns the file whose lines choose the toolchain in a folder, by its path from there, or "".
func governing(place ecosystem.Lockfile) (file string, data []byte) {
	for _, name := range []string{"go.work", modFile} {
		if file, data, err := place.ReadUpward(name); err == nil {
			return file, data
		}
	}
	return "", nil
}

// Nearest implements ecosystem.Nesting.
func (toolbox) Nearest(place ecosystem.Lockfile) string {
	file, _ := governing(place)
	if file == "" {
		return ""
	}
	return filepath.Join(place.Dir, filepath.Dir(file))
}

// Wanted returns the toolchain that the user's go would download.
func (toolbox) Wanted(lock ecosystem.Lockfile) []ecosystem.ToolPin {
	file, data := governing(lock)
	if file == "" {
		return nil
	}
	local, setting := hostToolchain()
	name := switchTo(local, setting, data)
	if name == "" {
		return nil
	}
	if strings.TrimSuffix(setting, "+auto") == name {
		file = "GOTOOLCHAIN"
	}
	return []ecosystem.ToolPin{{Program: "go", File: file, Spec: name}}
}

// hostToolchain returns the name of the go on PATH, and its GOTOOLCHAIN. That is "local" wherever no toolchain is to be brought.
func hostToolchain() (name, setting string) {
	data, _ := os.ReadFile(userFile()) // Configure reports one that cannot be read
	own := ecosystem.ReadVariables(data)
	setting = cmp.Or(os.Getenv("GOTOOLCHAIN"), own["GOTOOLCHAIN"])
	program := ecosystem.Program("go")
	if program == "" && cmp.Or(os.Getenv("GOPROXY"), own["GOPROXY"]) != "" {
		return "", cmp.Or(setting, "auto") // only an installed go knows the public proxy
	}
	if program == "" {
		return "", "local"
	}
	root := cmp.Or(os.Getenv("GOROOT"), filepath.Join(program, "../.."))
	data, _ = os.ReadFile(filepath.Join(root, "VERSION")) // a version manager's shim has none
	name = append(strings.Fields(string(data)), "")[0]
	if version.Compare(name, firstSwitching) < 0 {
		return name, "local"
	}
	data, _ = os.ReadFile(filepath.Join(root, "go.env"))
	return name, cmp.Or(setting, ecosystem.ReadVariables(data)["GOTOOLCHAIN"], "local")
}

// switchesItself reports whether the user lets a go.mod choose the toolchain.
func switchesItself() bool {
	_, setting := hostToolchain()
	return strings.HasSuffix(setting, "auto")
}

// switchTo applies go's rules to a go.mod or go.work, and returns the toolchain to download, or "". local is empty if there is no go.
func switchTo(local, setting string, file []byte) string {
	chosen, mode, _ := strings.Cut(setting, "+")
	if setting == "auto" || setting == "path" {
		chosen = "local"
		mode = setting
	}
	if chosen == "local" {
		chosen = local
	}
	if named := lineOf(file, "toolchain"); mode == "auto" && named != "default" {
		if named != "" && !version.IsValid(named) {
			return named
		}
		for _, asked := range []string{named, "go" + lineOf(file, "go")} {
			if version.Compare(asked, chosen) > 0 && version.Compare(asked, firstSwitching) >= 0 {
				chosen = firstRelease(asked)
			}
		}
	}
	if chosen == local || mode == "path" {
		return ""
	}
	return chosen
}

// firstRelease turns a language version, such as go1.22, into a toolchain's name.
func firstRelease(name string) string {
	if version.Lang(name) == name {
		return name + ".0"
	}
	return name
}

// lineOf reads as loosely as go does at this point, since the file may be of a newer version than any parser here.
func lineOf(file []byte, key string) string {
	for line := range strings.Lines(string(file)) {
		line, _, _ = strings.Cut(line, "//")
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == key {
			return strings.Join(fields[1:], " ")
		}
	}
	return ""
}
