package pypi

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// openRequirements are the lines of requirements files, with their includes.
type openRequirements struct {
	wanted      []wanted
	constraints []string
	// options change which files pip picks.
	options []string
}

type wanted struct {
	requirement
	hashes []string
}

// isOpen reports whether more than one version may meet it.
func (w wanted) isOpen() bool {
	return w.address == "" && (!strings.HasPrefix(w.specifiers, "==") || strings.Contains(w.specifiers, "*"))
}

// logicalLines yields each line's number and text, with continuations joined and comments cut.
func logicalLines(data []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		number := 0
		for line := range strings.SplitSeq(strings.ReplaceAll(string(text.Unix(text.UTF8(data))), "\t", " ")+"\n", "\n") {
			number++
			if strings.HasPrefix(strings.TrimSpace(line), "#") {
				line = ""
			}
			line, continued := strings.CutSuffix(line, `\`)
			joined.WriteString(line)
			if continued {
				continue
			}
			line, _, _ = strings.Cut(joined.String(), " #")
			joined.Reset()
			if strings.TrimSpace(line) != "" && !yield(number, strings.TrimSpace(line)) {
				return
			}
		}
	}
}

var shortOptions = map[string]string{
	"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-i": "--index-url", "-f": "--find-links",
}

// cutOption splits a line into an option's long name and its value. A requirement has no option.
func cutOption(line string) (option, value string) {
	if long := shortOptions[line[:min(len(line), 2)]]; long != "" {
		option = long
		value = line[2:]
	} else if strings.HasPrefix(line, "-") {
		end := strings.IndexAny(line+" ", " =")
		option = line[:end]
		value = line[end:]
	} else {
		return "", line
	}
	return option, strings.Trim(strings.TrimLeft(value, " ="), `"'`)
}

// Gather adds pyproject.toml and, for requirements, the files that they include and the folders that they name.
func (Ecosystem) Gather(lock *ecosystem.Lockfile, _ []string) error {
	if err := lock.Gather(pyprojectFile); err != nil || !slices.Contains(requirementsFiles, lock.File) {
		return err
	}
	_ = lock.Gather(setupScript, setupConfig) // requirements do without them
	lock.Variables = map[string]string{}
	queue := slices.Clone(requirementsFiles)
	queued := ecosystem.Pairs{}
	lines := 0
	for i := 0; i < len(queue); i++ {
		if err := lock.Gather(queue[i]); err != nil {
			return err
		}
		for _, line := range logicalLines(lock.Others[queue[i]]) {
			lines++
			if err := lock.Bound().CheckEntries(lines); err != nil {
				return err
			}
			for _, name := range variablesIn(line) {
				lock.Variables[name] = ""
			}
			switch option, value := cutOption(line); {
			case option == "--requirement" || option == "--constraint":
				if included := path.Join(path.Dir(queue[i]), value); !slices.Contains(requirementsFiles, included) {
					queue = queued.AppendNew("", queue, included)
				}
			case (option == "" || option == "--editable") && !strings.Contains(value, "://"):
				local := strings.TrimPrefix(strings.TrimSpace(value[strings.Index(value, "@")+1:]), "file:")
				if local = local[:strings.IndexAny(local+" ", "[; <>=!~")]; strings.ContainsAny(local, "./") {
					_ = lock.Gather(local) // it is an archive, a folder or neither
					_ = lock.Gather(local+"/"+pyprojectFile, local+"/setup.py", local+"/setup.cfg")
				}
			}
		}
	}
	return nil
}

// readRequirements takes the files for a complete lock if they have hashes, as pip does.
func (l *lock) readRequirements() error {
	l.open = &openRequirements{}
	l.Python = l.project.python()
	read := map[string]bool{}
	for _, name := range requirementsFiles {
		if _, exists := l.file.Others[name]; exists {
			if err := l.include(name, false, read); err != nil {
				return err
			}
		}
	}
	return l.addWanted()
}

// addWanted adds the releases that the requirements pin by themselves.
func (l *lock) addWanted() error {
	l.entries = len(l.open.wanted)
	complete := !slices.ContainsFunc(l.open.wanted, func(w wanted) bool { return w.address == "" && len(w.hashes) == 0 }) &&
		(len(l.open.wanted) == 0 || slices.ContainsFunc(l.open.wanted, func(w wanted) bool { return len(w.hashes) > 0 }))
	if err := l.addPinned(l.open.wanted); err != nil {
		return err
	}
	if complete {
		l.open = nil
	}
	return nil
}

func (l *lock) addPinned(requirements []wanted) error {
	addresses := map[string]string{}
	for _, w := range requirements {
		if w.address == "" && len(w.hashes) == 0 {
			continue
		}
		if key := w.name + ";" + w.marker; w.address != "" && addresses[key] == "" {
			addresses[key] = w.address
		} else if w.address != "" && addresses[key] != w.address {
			return problem.Fail("two addresses are both taken for %s", w.name).Hint("write each as NAME @ URL")
		}
		r, err := l.addRoot(w.name, w.pinned(), w.marker)
		switch {
		case err != nil:
		case strings.HasPrefix(w.address, "git+"):
			err = r.addRevision(w.address)
		case w.address != "":
			err = r.addAddress(w.address, append(w.hashes, "")[0])
		case r.Version == "":
			err = problem.Fail("%s has hashes, but no one version", w.name).Hint("pin it with ==")
		default:
			r.FromSource = l.open.forbidsWheels(w.name)
			err = r.addHashes("", w.hashes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *openRequirements) forbidsWheels(name string) bool {
	return slices.ContainsFunc(o.options, func(option string) bool {
		names, forbids := strings.CutPrefix(option, "--no-binary ")
		return forbids && (names == ":all:" || slices.Contains(splitExtras(names), name))
	})
}

func (l *lock) include(name string, constraining bool, read map[string]bool) error {
	data, exists := l.file.Others[name]
	if !exists {
		return fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	key := fmt.Sprint(name, constraining)
	if read[key] {
		return nil
	}
	read[key] = true
	for number, line := range logicalLines(data) {
		var err error
		switch option, value := cutOption(line); option {
		case "--requirement", "--constraint":
			err = l.include(path.Join(path.Dir(name), value), constraining || option == "--constraint", read)
		case "", "--editable":
			err = l.addLine(value, constraining)
		default:
			err = l.addOption(option, value)
		}
		if err != nil && strings.HasPrefix(line, "<<<<<<< ") {
			err = errors.New("it has an unresolved merge conflict")
		}
		if err != nil {
			return problem.Fail("line %d of %s: %w", number, name, err).Hint("correct that line")
		}
	}
	return nil
}

func (l *lock) addOption(option, value string) (err error) {
	if err := checkVariables(value); err != nil && isVariable(value) {
		return err
	}
	switch option {
	case "--index-url":
		l.index, err = indexURL(value)
	case "--extra-index-url", "--find-links":
		value, err = indexURL(value)
		l.pooled = append(l.pooled, value)
	case "--pre", "--prefer-binary", "--no-binary", "--only-binary":
		l.open.options = append(l.open.options, strings.TrimSpace(option+" "+value))
	case "--trusted-host", "--require-hashes", "--use-feature": // the gate checks certificates and hashes in any case
	default:
		err = fmt.Errorf("the option %s is not supported", option)
	}
	return err
}

func (l *lock) addLine(line string, constraining bool) (err error) {
	if line, err = fillIn(line, l.file.Variables); err != nil {
		return err
	}
	var w wanted
	text, options, _ := strings.Cut(line, " --")
	for option := range strings.SplitSeq(options, " --") {
		if name, hash := cutOption("--" + option); name == "--hash" {
			w.hashes = append(w.hashes, strings.ToLower(strings.TrimSpace(hash)))
		} else if option != "" {
			return fmt.Errorf("the option %s is not supported", name)
		}
	}
	if w.requirement, err = parseRequirement(text); err != nil || isWheel(text) || strings.HasSuffix(text, ".tar.gz") && w.address == "" {
		if unnamed, ok := parseUnnamed(text); ok && w.address == "" {
			w.requirement = unnamed
			err = nil
		}
	}
	switch {
	case err != nil:
	case constraining:
		l.open.constraints = append(l.open.constraints, w.String())
	default:
		l.open.wanted = append(l.open.wanted, w)
	}
	return err
}

// parseUnnamed reads pip's additions to PEP 508: a bare path or URL.
func parseUnnamed(text string) (r requirement, ok bool) {
	r.address, r.marker = cutMarker(text)
	if at := strings.LastIndex(r.address, "["); at > 0 && strings.HasSuffix(r.address, "]") {
		r.address, r.extras = r.address[:at], splitExtras(r.address[at+1:len(r.address)-1])
	}
	_, fragment, _ := strings.Cut(r.address, "#")
	options, _ := url.ParseQuery(fragment) // what cannot be read names nothing
	file, _, _ := strings.Cut(baseOf(r.address), "@")
	file = strings.TrimSuffix(file, ".git")
	if isWheel(file) {
		file, _, _ = strings.Cut(file, "-")
	} else if at := strings.LastIndex(file, "-"); isSource(file) && at > 0 {
		file = file[:at]
	}
	if !isWheel(baseOf(r.address)) && !strings.Contains(r.address, "://") && !isSource(r.address) {
		file = r.address // a folder's name need not be its project's
	}
	r.name = cmp.Or(normalize(options.Get("egg")), normalize(strings.ReplaceAll(file, "/", "-")), "project")
	return r, validName(r.name) && !strings.Contains(r.address, " ") &&
		(strings.ContainsAny(r.address, "/") || strings.HasPrefix(r.address, ".") || isWheel(r.address) || isSource(r.address))
}
