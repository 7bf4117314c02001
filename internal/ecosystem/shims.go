package ecosystem

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/archive"
)

// Shims say which of an ecosystem's commands lead into provgate, and what is special about them.
type Shims struct {
	// Names are confined wherever they are typed, and Interpreters only in a project that provgate knows.
	Names, Interpreters []string
	// ShebangFlags are the options of an interpreter that take no value and load no code.
	ShebangFlags []string
	// Passes run outside the sandbox, since they need the user's logins or settings. None may run a package's or a project's code.
	Passes []Form
	// Publisher is nil unless provgate can upload its packages.
	Publisher *Publisher
}

// A Form is a set of command lines. It lists what they may have, so that an option that nobody has judged fits none.
type Form struct {
	// Tools and Options are separated by spaces. An option that takes a value ends in "=".
	Tools, Options string
	// Verbs may have several words each.
	Verbs []string
	// Operands, if set, is a pattern for all the other words together, each followed by a NUL.
	Operands string
}

// A Call is a command line that has the tool and a verb of a Form.
type Call struct {
	// Verb starts with the tool. Each of the Options is one word, with its value.
	Verb, Options, Operands []string
	// Misfit, if set, names what the form does not allow.
	Misfit string
}

// Args puts the verb first, so that the tool cannot take any other word for it.
func (c Call) Args() []string { return slices.Concat(c.Verb, c.Options, c.Operands) }

// Has reports whether an option was given.
func (c Call) Has(name string) bool {
	return slices.ContainsFunc(c.Options, func(option string) bool { return option == name || strings.HasPrefix(option, name+"=") })
}

// Read reports whether a command line has the form's tool and one of its verbs.
func (f Form) Read(args []string) (call Call, found bool) {
	if !slices.Contains(strings.Fields(f.Tools), args[0]) {
		return call, false
	}
	for rest := args[1:]; len(rest) > 0; {
		verb := f.verbAt(rest)
		switch {
		case call.Verb == nil && verb != nil:
			call.Verb = append([]string{args[0]}, verb...)
			rest = rest[len(verb):]
		case strings.HasPrefix(rest[0], "-"):
			rest = f.readOption(&call, rest)
		case call.Verb == nil:
			return call, false
		default:
			call.Operands = append(call.Operands, rest[0])
			rest = rest[1:]
		}
	}
	if call.Verb != nil && call.Misfit == "" && !f.allows(call.Operands) {
		call.Misfit = "these arguments"
	}
	return call, call.Verb != nil
}

func (f Form) verbAt(words []string) []string {
	for _, verb := range f.Verbs {
		if wanted := strings.Fields(verb); len(words) >= len(wanted) && slices.Equal(words[:len(wanted)], wanted) {
			return wanted
		}
	}
	return nil
}

// readOption returns the words after the first option.
func (f Form) readOption(call *Call, words []string) []string {
	allowed := strings.Fields(f.Options)
	name, _, hasValue := strings.Cut(words[0], "=")
	takesValue := slices.Contains(allowed, name+"=")
	switch {
	case takesValue && !hasValue && len(words) > 1 && !strings.HasPrefix(words[1], "-"):
		call.Options = append(call.Options, name+"="+words[1])
		return words[2:]
	case takesValue && hasValue, !takesValue && slices.Contains(allowed, words[0]):
		call.Options = append(call.Options, words[0])
	default:
		call.Misfit = name
	}
	return words[1:]
}

func (f Form) allows(operands []string) bool {
	joined := strings.Join(append(slices.Clone(operands), ""), "\x00")
	return f.Operands == "" || regexp.MustCompile(`^(?:`+f.Operands+`)$`).MatchString(joined)
}

// A Publisher splits a command that publishes into the part that runs the project's code and the part that needs the login.
type Publisher struct {
	Form
	// Plan is given the current folder, the project's root, and a folder of the sandbox for the archive.
	Plan func(call Call, dir, root, packed string) (Publication, error)
}

// A Publication is the steps that publish one package.
type Publication struct {
	// Pack runs in the sandbox, and leaves one archive. It is nil if the user has named an Archive.
	Pack    []string
	Archive string
	// Check refuses an archive that could misuse the login.
	Check func(archive io.Reader, budget *archive.Budget) error
	// Upload runs outside, in a folder that has only the archive, under the name File.
	Upload []string
	File   string
	// After, if set, runs in the sandbox once the upload has succeeded.
	After []string
}
