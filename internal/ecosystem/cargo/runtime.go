package cargo

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

var rustRuntime = ecosystem.Runtime{
	Name: "Rust", Program: "rustc", Line: 1, Varied: true,
	Wishes: rustWishes, Usual: usualRust, Managers: rustManagers, Describe: describeRust, Variables: rustVariables, Proxied: usesRustup,
}

const toolchainVariable = "RUSTUP_TOOLCHAIN"

func rustupHome() string { return cmp.Or(os.Getenv("RUSTUP_HOME"), ecosystem.InHome(".rustup")) }

func rustManagers() []ecosystem.VersionManager {
	rustup := ecosystem.VersionManager{Root: rustupHome(), Releases: "toolchains", Command: "rustup toolchain install {version}"}
	return append([]ecosystem.VersionManager{rustup}, ecosystem.MiseAndAsdf("rust", "rust")...)
}

// isRustupProxy goes by the file beside it, since a proxy may be a hard link.
func isRustupProxy(program string) bool {
	own, err := os.Stat(program)
	rustup, rustupErr := os.Stat(filepath.Join(program, "../rustup"))
	return err == nil && rustupErr == nil && os.SameFile(own, rustup)
}

func usesRustup() bool { return isRustupProxy(ecosystem.Program("rustc")) }

type rustupSettings struct {
	Default   string `toml:"default_toolchain"`
	Overrides map[string]string
}

func readRustupSettings() (settings rustupSettings) {
	data, _ := os.ReadFile(filepath.Join(rustupHome(), "settings.toml"))
	_ = ecosystem.DecodeTOML(data, &settings) // rustup reports a broken one
	return settings
}

// usualRust looks behind rustup's proxy.
func usualRust() string {
	if !usesRustup() {
		return ecosystem.Program("rustc")
	}
	wanted := cmp.Or(os.Getenv(toolchainVariable), readRustupSettings().Default)
	for _, program := range rustManagers()[0].Programs("rustc") {
		if slices.Contains(toolchainNames(ecosystem.RuntimeRelease{Program: program}), wanted) {
			return program
		}
	}
	return ecosystem.Program("rustc")
}

// toolchainNames returns the name of a toolchain's folder, and the same without the platform.
func toolchainNames(release ecosystem.RuntimeRelease) []string {
	name := filepath.Base(release.Home())
	if before, _, found := strings.Cut(name, "-unknown-"); found {
		return []string{name, before[:max(strings.LastIndex(before, "-"), 0)]}
	}
	return []string{name}
}

// describeRust reads the list that rustup installed a toolchain from. Any other compiler is asked.
func describeRust(program string) ecosystem.RuntimeRelease {
	release := ecosystem.RuntimeRelease{Program: program}
	list, _ := os.ReadFile(filepath.Join(release.Home(), "lib/rustlib/multirust-channel-manifest.toml"))
	_, rest, _ := bytes.Cut(list, []byte("[pkg.rustc]\nversion = \""))
	version, _, _ := bytes.Cut(rest, []byte(" "))
	release.Version = string(version)
	if release.Version == "" && !ecosystem.IsShim(program, "rustc") && !isRustupProxy(program) {
		answer := strings.TrimPrefix(ecosystem.AskProgram(program, "--version"), "rustc ")
		release.Version, _, _ = strings.Cut(answer, " ")
	}
	release.Names = toolchainNames(release)
	return release
}

// rustVariables names the toolchain unless rustup finds all that it is asked for, since it would try to install the rest.
// The variable is not set without need, because it also overrules the files in other folders.
func rustVariables(choice ecosystem.RuntimeChoice) []string {
	if !usesRustup() {
		return nil
	}
	pin := choice.Pinned
	if pin != nil && pin.Lacks != nil && pin.Lacks(choice.Release) == "" && slices.Contains(choice.Release.Names, pin.Text) {
		return nil
	}
	if choice.Usual && !choice.HasPin() {
		return nil
	}
	return []string{toolchainVariable + "=" + choice.Release.Names[0]}
}

func rustWishes(place, _ ecosystem.Lockfile) []ecosystem.RuntimeWish {
	files := []ecosystem.VersionFile{{Name: "rust-toolchain", Read: wholeFile}, {Name: "rust-toolchain.toml", Read: wholeFile}}
	words, folder, name := place.NearestVersion(append(files, ecosystem.ToolVersionFiles("rust")...)...)
	least, manifest, _ := place.NearestVersion(ecosystem.VersionFile{Name: "Cargo.toml", Read: leastRust})
	if (words == "" && least == "") || isOverridden(place) {
		return nil
	}
	var wishes []ecosystem.RuntimeWish
	switch {
	case words == "", os.Getenv(toolchainVariable) != "":
	case strings.HasPrefix(name, "rust-toolchain"):
		wishes = toolchainWish(folder.FromRoot(name), words)
	default:
		wishes = channelWish(folder.FromRoot(name), words)
	}
	if len(wishes) > 0 && isCustom(wishes[0]) {
		return nil
	}
	if least == "" {
		return wishes
	}
	wish := ecosystem.RuntimeWish{File: manifest.FromRoot("Cargo.toml"), Text: ">=" + least, Hard: true, Install: least}
	wish.Allows = func(r ecosystem.RuntimeRelease) bool { return ecosystem.CompareNumbers(r.Version, least) >= 0 }
	return append(wishes, wish)
}

// isCustom reports whether a wish names a toolchain that the user has given to rustup from elsewhere. Only rustup knows what it is.
func isCustom(wish ecosystem.RuntimeWish) bool {
	return wish.Install == "" && slices.ContainsFunc(rustManagers()[0].Programs("rustc"), func(program string) bool {
		return toolchainNames(ecosystem.RuntimeRelease{Program: program})[0] == wish.Text
	})
}

func wholeFile(data []byte) string { return strings.TrimSpace(string(data)) }

// isOverridden reports whether the user has given the folder a toolchain with rustup override.
func isOverridden(place ecosystem.Lockfile) bool {
	for dir := range readRustupSettings().Overrides {
		if strings.HasPrefix(place.Dir+"/", dir+"/") && len(dir) >= len(place.Root) {
			return true
		}
	}
	return false
}

// leastRust gives nothing for a package that inherits the version, so that the search goes on to its workspace.
func leastRust(data []byte) string {
	if !bytes.Contains(data, []byte("rust-version")) {
		return ""
	}
	type section struct {
		Least any `toml:"rust-version"`
	}
	var manifest struct {
		Package   section
		Workspace struct{ Package section }
	}
	_ = ecosystem.DecodeTOML(data, &manifest) // cargo reports a broken one
	for _, value := range []any{manifest.Package.Least, manifest.Workspace.Package.Least} {
		if least, _ := value.(string); ecosystem.IsPlainVersion(least) {
			return least
		}
	}
	return ""
}

// toolchainWish reads rustup's own file, which is TOML or just a channel.
func toolchainWish(file, content string) []ecosystem.RuntimeWish {
	var parsed struct {
		Toolchain struct {
			Channel, Path       string
			Components, Targets []string
		}
	}
	wanted := &parsed.Toolchain
	if !strings.Contains(content, "=") {
		wanted.Channel = ecosystem.FirstWord([]byte(content))
	} else if ecosystem.DecodeTOML([]byte(content+"\n"), &parsed) != nil {
		return nil // rustup reports it
	}
	if wanted.Path != "" {
		none := func(ecosystem.RuntimeRelease) bool { return false }
		return []ecosystem.RuntimeWish{{File: file, Text: "at " + wanted.Path, Pin: true, Allows: none}}
	}
	channel := wanted.Channel
	if channel == "" {
		channel = toolchainNames(ecosystem.RuntimeRelease{Program: usualRust()})[0]
	}
	if wanted.Channel == "" && !usesRustup() {
		return nil
	}
	wishes := channelWish(file, channel)
	for i := range wishes {
		wishes[i].Hard = wishes[i].Install != "" && usesRustup()
		wishes[i].Lacks = func(r ecosystem.RuntimeRelease) string {
			return cmp.Or(missingParts(r, "component", "", wanted.Components), missingParts(r, "target", "rust-std-", wanted.Targets))
		}
	}
	return wishes
}

// channelWish lets a toolchain stand in for another of its kind: stable, beta or nightly.
func channelWish(file, channel string) []ecosystem.RuntimeWish {
	start, _, _ := strings.Cut(channel, "-")
	wish := ecosystem.RuntimeWish{File: file, Text: channel, Pin: true, Install: channel}
	isStable := func(r ecosystem.RuntimeRelease) bool { return !strings.Contains(r.Version, "-") }
	switch {
	case !ecosystem.Only(channel, "._-"):
		return ecosystem.PinWish(file, channel)
	case ecosystem.IsPlainVersion(start):
		wish.Version = start
		wish.Allows = isStable
	case start == "stable":
		wish.Newest = true
		wish.Allows = isStable
	case start == "beta", start == "nightly":
		wish.Newest = true
		wish.Allows = func(r ecosystem.RuntimeRelease) bool { return strings.Contains(r.Version, "-"+start) }
	default:
		return ecosystem.PinWish(file, channel)
	}
	wish.Called = wish.Newest
	return []ecosystem.RuntimeWish{wish}
}

// missingParts words the components or targets that a toolchain lacks.
func missingParts(release ecosystem.RuntimeRelease, kind, prefix string, wanted []string) string {
	if len(wanted) == 0 {
		return ""
	}
	list, _ := os.ReadFile(filepath.Join(release.Home(), "lib/rustlib/components"))
	installed := strings.Fields(string(list))
	missing := slices.DeleteFunc(slices.Clone(wanted), func(part string) bool {
		start := prefix + strings.TrimSuffix(part, "-preview") + "-"
		isIt := func(name string) bool { return strings.HasPrefix(name+"-", start) }
		return !ecosystem.Only(part, "._-") || strings.HasPrefix(part, "-") || slices.ContainsFunc(installed, isIt)
	})
	if len(missing) == 0 || len(installed) == 0 {
		return ""
	}
	name := release.Names[len(release.Names)-1]
	return strings.Join(missing, " and ") + ", which " + name + " lacks; to install: rustup " + kind + " add --toolchain " + name + " " +
		strings.Join(missing, " ")
}
