package maven

import (
	"path"
	"slices"
	"strings"
)

// mayTakePart reports whether a POM may have a say in one of the commands. If none is known, every POM may.
func mayTakePart(name string, parsed map[string]pom, commands [][]string) bool {
	for _, other := range parsed {
		if strings.TrimSpace(other.Parent) == strings.TrimSpace(parsed[name].Artifact) {
			return true
		}
	}
	return len(commands) == 0 || name == pomFile || slices.ContainsFunc(commands, func(command []string) bool {
		folders := selectedFolders(command, parsed)
		return folders == nil || slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder+"/") })
	})
}

// widening are the starts of the options with which Maven builds more than the modules that it is given, or another project.
var widening = []string{"-am", "--also-make", "-f", "--file"}

// selectedFolders returns the modules that a command limits Maven to, or nil if that is not plain.
func selectedFolders(command []string, parsed map[string]pom) (folders []string) {
	if len(command) == 0 || !slices.Contains([]string{mavenTool.program, mavenTool.wrapper}, path.Base(command[0])) {
		return nil
	}
	for i, arg := range command {
		if slices.ContainsFunc(widening, func(start string) bool { return strings.HasPrefix(arg, start) }) {
			return nil
		}
		if i == 0 || (command[i-1] != "-pl" && command[i-1] != "--projects") {
			continue
		}
		for folder := range strings.SplitSeq(arg, ",") {
			if _, isModule := parsed[path.Join(folder, pomFile)]; !isModule {
				return nil
			}
			folders = append(folders, path.Clean(folder))
		}
	}
	return folders
}
