package npm

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/decode"
	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

// newestBerry is the highest lockfile version that is known to read like the others.
const newestBerry = 10

func isBerry(data []byte) bool {
	return bytes.HasPrefix(data, []byte("__metadata:")) || bytes.Contains(data[:min(len(data), 4096)], []byte("\n__metadata:"))
}

func parseYarn(data []byte, lock *managedLock) error {
	if isBerry(data) {
		return parseBerry(data, lock)
	}
	return parseClassic(data, lock)
}

// splitDescriptor splits name@range, where the range may hold more @.
func splitDescriptor(descriptor string) (name, spec string) {
	descriptor = strings.Trim(descriptor, `" `)
	if at := strings.Index(descriptor[min(len(descriptor), 1):], "@"); at >= 0 {
		return descriptor[:at+1], descriptor[at+2:]
	}
	return descriptor, ""
}

func namesIn(descriptors []string) (names []string) {
	for _, descriptor := range descriptors {
		name, _ := splitDescriptor(descriptor)
		names = append(names, name)
	}
	return names
}

// parseClassic reads yarn 1's own format: an unindented list of descriptors, and that entry's fields below it.
func parseClassic(data []byte, lock *managedLock) error {
	type classicEntry struct {
		descriptors []string
		fields      map[string]string
	}
	var entries []classicEntry
	number := 0
	for line := range strings.SplitSeq(string(data), "\n") {
		number++
		line = strings.TrimRight(line, " \t\r")
		content := strings.TrimLeft(line, " ")
		key, value, _ := strings.Cut(content, " ")
		switch indent := len(line) - len(content); {
		case strings.HasPrefix(content, "# yarn lockfile v") && content != "# yarn lockfile v1":
			return problem.Fail("%s is not known", content[2:]).Hint("upgrade provgate")
		case content == "" || content[0] == '#':
		case indent == 0 && strings.HasSuffix(line, ":"):
			entries = append(entries, classicEntry{strings.Split(strings.TrimSuffix(line, ":"), ", "), map[string]string{}})
		case indent == 0 || indent%2 != 0 || len(entries) == 0 || content[0] == '\t':
			return fmt.Errorf("line %d is not part of a yarn lockfile", number)
		case indent == 2:
			fields := entries[len(entries)-1].fields
			key := strings.Trim(key, `":`)
			if _, repeated := fields[key]; repeated {
				return fmt.Errorf("line %d repeats %s", number, key)
			}
			fields[key] = unquote(strings.TrimSpace(value))
		}
	}
	lock.flavour = "yarn"
	lock.entries = len(entries)
	for _, entry := range entries {
		if err := lock.addClassic(entry.descriptors, entry.fields); err != nil {
			return err
		}
	}
	return nil
}

func (l *managedLock) addClassic(descriptors []string, fields map[string]string) error {
	address, fragment, _ := strings.Cut(fields["resolved"], "#")
	p := managedPackage{version: fields["version"], integrity: fields["integrity"], address: address}
	byAddress := true
	for _, descriptor := range descriptors {
		installedAs, spec := splitDescriptor(descriptor)
		name := installedAs
		if target, isAlias := strings.CutPrefix(spec, "npm:"); isAlias {
			name, spec = splitDescriptor(target)
		}
		l.rootNeeds[installedAs] = true
		if p.name == "" || namesPackage(address, name, p.version) {
			p.name = name
		}
		if byAddress = byAddress && strings.ContainsAny(spec, ":/"); address == "" && byAddress {
			p.address = spec
		}
	}
	p.installedAs = namesIn(descriptors)
	if name := fields["name"]; name != "" {
		p.installedAs = append(p.installedAs, name) // yarn names the folder after it
	}
	if !byAddress {
		l.aliasAll(p.installedAs, p.name)
	}
	if byAddress && isGit(address) {
		p.address += "#" + fragment
	} else if sum, err := hex.DecodeString(fragment); err == nil && len(sum) == 20 && !strings.HasPrefix(address, "git") {
		p.integrity += " sha1-" + base64.StdEncoding.EncodeToString(sum)
	}
	switch {
	case p.version == "":
		return fmt.Errorf("the entry %s has no version", descriptors[0])
	case strings.HasPrefix(p.address, "link:"):
		l.noteLink(p.address, p.installedAs...)
	case byAddress:
		l.addByAddress(p)
	default:
		l.packages = append(l.packages, p)
	}
	return nil
}

func parseBerry(data []byte, lock *managedLock) error {
	var entries map[string]struct {
		Version, Resolution, Conditions string
		Dependencies                    map[string]string
	}
	if err := decode.YAML(data, &entries); err != nil {
		return err
	}
	version, err := strconv.Atoi(entries["__metadata"].Version)
	if err != nil || version < 4 || version > newestBerry {
		return problem.Fail("its version %q is not one of 4 to %d", entries["__metadata"].Version, newestBerry).Hint("upgrade provgate")
	}
	lock.flavour = "yarn4"
	if version < 7 {
		lock.flavour = "yarn3"
	}
	delete(entries, "__metadata")
	lock.entries = len(entries)
	for key, entry := range ecosystem.InOrder(entries) {
		name, reference := splitDescriptor(entry.Resolution)
		reference, parameters, _ := strings.Cut(reference, "::")
		protocol, rest, _ := strings.Cut(reference, ":")
		p := managedPackage{name: name, version: entry.Version, address: reference, installedAs: namesIn(strings.Split(key, ", "))}
		p.limitTo(entry.Conditions)
		if protocol != "patch" { // what is patched is noted at its own entry
			lock.noteLink(unescapeBerry(reference), p.installedAs...)
		}
		switch protocol {
		case "npm":
			query, _ := url.ParseQuery(parameters) // what cannot be read names no address
			p.version = rest
			p.address = query.Get("__archiveUrl")
			lock.packages = append(lock.packages, p)
			lock.aliasAll(p.installedAs, name)
		case "workspace":
			lock.folders = append(lock.folders, rest)
			for needed := range entry.Dependencies {
				lock.rootNeeds[needed] = lock.rootNeeds[needed] || rest == "."
			}
		case "patch":
			// What is patched has an entry of its own.
			patched, err := patchedName(rest)
			if err != nil {
				return fmt.Errorf("the entry %s: %w", key, err)
			}
			lock.aliasAll(p.installedAs, patched)
			_, files, _ := strings.Cut(rest, "#")
			for file := range strings.SplitSeq(files, "&") {
				if !strings.Contains(file, "builtin<") {
					lock.inputs = append(lock.inputs, path.Clean(strings.TrimPrefix(file, "~/")))
				}
			}
		case "link":
		case "portal":
			lock.inputs = append(lock.inputs, path.Join(rest, "package.json"))
		case "":
			return fmt.Errorf("the entry %s has no resolution", key)
		case "file":
			p.address, _, _ = strings.Cut(reference, "#")
			lock.addByAddress(p)
		default:
			lock.addByAddress(p)
		}
	}
	return nil
}

// unescapeBerry reads a reference as yarn does. One with a wrong escape, on which yarn fails, stays as it is.
func unescapeBerry(escaped string) string {
	plain, err := url.PathUnescape(escaped)
	if err != nil {
		return escaped
	}
	return plain
}

// patchedName returns the package of what follows patch:, which may be a patch in turn.
func patchedName(reference string) (string, error) {
	const mostNested = 8
	for range mostNested {
		escaped, _, _ := strings.Cut(reference, "#")
		source, err := url.PathUnescape(escaped)
		name, inner := splitDescriptor(source)
		if !strings.HasPrefix(inner, "patch:") {
			return name, err
		}
		reference = strings.TrimPrefix(inner, "patch:")
	}
	return "", fmt.Errorf("it has more than %d patches in one another", mostNested)
}

// limitTo reads conditions like "(os=darwin | os=linux) & cpu=arm64".
func (p *managedPackage) limitTo(conditions string) {
	lists := map[string]*words{"os": &p.OS, "cpu": &p.CPU, "libc": &p.Libc}
	for term := range strings.FieldsFuncSeq(conditions, func(r rune) bool { return strings.ContainsRune(" &|()", r) }) {
		key, value, _ := strings.Cut(term, "=")
		if bare, negated := strings.CutPrefix(key, "!"); negated {
			key = bare
			value = "!" + value
		}
		if list := lists[key]; list != nil {
			*list = append(*list, value)
		}
	}
}
