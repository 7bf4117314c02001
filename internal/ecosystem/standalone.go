package ecosystem

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
)

// Standalone is how an ecosystem installs a tool that belongs to the user, and to no project.
//
// Such a tool is a Lockfile with Standalone set. Its folder is on no host, so no project's file has a say in it.
// Its tree is made like a project's, install scripts included, and is mounted at that folder.
type Standalone struct {
	// Specifier reads one, and Read returns the request for those of a tool.
	Specifier func(text string) (Specifier, bool)
	Read      func(tool Lockfile, packages []Specifier) (*Request, error)
	// Bin is the tree's folder of programs.
	Bin string
	// Command returns a command line that Traits.Runners reads as that program of those packages.
	Command func(packages []string, program string) []string
	// Global reads a command line that changes the user's tools. It returns nil for any that it does not wholly understand.
	Global func(args []string) *Global
	// MayHave, if set, reports whether a lockfile's packages may bring a program of that name. Only their tree tells for sure.
	MayHave func(lock Lockfile, program string) bool
	// Finds, if set, reports whether the runner would find a program outside every tree. place has only its folders filled in.
	Finds func(place Lockfile, program string) bool
}

// A Global is a command line that changes the tools on the user's PATH, as npm install -g does.
type Global struct {
	Action GlobalAction
	// Tools has the packages of each. It is empty for an upgrade of them all.
	Tools [][]Specifier
}

// A GlobalAction is what a Global does.
type GlobalAction int

// The actions.
const (
	InstallTools GlobalAction = iota + 1
	RemoveTools
	UpgradeTools
)

// EachAlone makes a tool of each specifier.
func EachAlone(specifiers []Specifier) (tools [][]Specifier) {
	for _, specifier := range specifiers {
		tools = append(tools, []Specifier{specifier})
	}
	return tools
}

// Texts returns specifiers as they were typed.
func Texts(specifiers []Specifier) (texts []string) {
	for _, specifier := range specifiers {
		texts = append(texts, specifier.Text)
	}
	return texts
}

// These make up the name of a tool's manifest, from which a colleague who signs it learns what was typed.
const (
	toolPrefix = "the tool "
	toolJoint  = " with "
)

// ToolName returns what the manifest of a tool is called.
func ToolName(packages []Specifier) string {
	return toolPrefix + strings.Join(Texts(packages), toolJoint)
}

// StandaloneTool returns the request for a tool's packages.
func StandaloneTool(eco Ecosystem, packages []Specifier, limit int64) Lockfile {
	name := ToolName(packages)
	sum := sha256.Sum256([]byte(eco.Name() + " " + name))
	dir := fmt.Sprintf("%s/%s-%x", ToolsDir, path.Base(packages[0].Name), sum[:8])
	return Lockfile{Ecosystem: eco, Root: dir, Dir: dir, File: name, Data: []byte(name), Limit: limit, Standalone: true}
}

// ToolPackages is the reverse of ToolName. It returns nil for a name that is no tool's.
func ToolPackages(eco Ecosystem, name string) []Specifier {
	typed, isTool := strings.CutPrefix(name, toolPrefix)
	if !isTool || eco.Traits().Standalone == nil {
		return nil
	}
	return Specifiers(strings.Split(typed, toolJoint), eco.Traits().Standalone.Specifier)
}

// readStandalone gives a tool a key that no project can have, whatever it declares.
func readStandalone(tool Lockfile) (*Request, error) {
	packages := ToolPackages(tool.Ecosystem, tool.File)
	if packages == nil {
		return nil, fmt.Errorf("%q names no packages", tool.File)
	}
	request, err := tool.Ecosystem.Traits().Standalone.Read(tool, packages)
	if err != nil {
		return nil, err
	}
	request.Key = Key(tool.Ecosystem.Name()+"run", tool.File, request.Key)
	request.Name = tool.File
	return request, nil
}
