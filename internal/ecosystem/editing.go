package ecosystem

import (
	"slices"
	"strings"
)

// An Edit is what a command does to the files that list a project's dependencies.
type Edit int

// The edits.
const (
	NoEdit Edit = iota
	// Syncs locks what the project declares, if the lockfile lacks it.
	Syncs
	// Adds is for the packages that it names. With none, it Syncs.
	Adds
	// Rewrites removes or updates packages.
	Rewrites
)

// Editing tells the commands that edit a project's dependencies.
type Editing struct {
	// Commands has, for each tool, the subcommands that make each edit, with commas between them.
	Commands map[string]map[Edit]string
	// Harmless are the options with which those leave the files as they are, or work on something else.
	Harmless string
	// Switches are the usual options that take no value, as TOOL:OPTION if that holds for one tool.
	// The word after any other may be a package or not.
	Switches string
}

func (e Editing) isSwitch(tool, option string) bool {
	switches := strings.Fields(e.Switches)
	return strings.HasPrefix(option, "--no-") || slices.Contains(switches, option) || slices.Contains(switches, tool+":"+option)
}

// Of returns what a typed command does, and the packages that it is sure to add.
func (e Editing) Of(typed []string) (edit Edit, added []string) {
	var words []string
	mayName := false
	for i, word := range typed[1:] {
		before := typed[i]
		isValue := strings.HasPrefix(before, "-") && !strings.Contains(before, "=") && !e.isSwitch(typed[0], before)
		option, _, _ := strings.Cut(word, "=")
		isIt := func(harmless string) bool { return harmless == word || harmless == option }
		switch {
		case word == "-h", word == "--help", slices.ContainsFunc(strings.Fields(e.Harmless), isIt):
			return NoEdit, nil
		case strings.HasPrefix(word, "-"):
		case isValue:
			mayName = len(words) > 0
		default:
			words = append(words, word)
		}
	}
	for edit, commands := range e.Commands[typed[0]] {
		for command := range strings.SplitSeq(commands, ",") {
			verb := strings.Fields(command)
			switch {
			case !slices.Equal(words[:min(len(words), len(verb))], verb), len(verb) == 0 && len(typed) > 1:
			case edit == Adds && len(words) == len(verb) && !mayName:
				return Syncs, nil
			case edit == Adds:
				return Adds, words[len(verb):]
			default:
				return edit, nil
			}
		}
	}
	return NoEdit, nil
}
