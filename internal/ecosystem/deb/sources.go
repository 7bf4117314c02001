package deb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/ecosystem"
)

// An entry is one suite of one repository.
type entry struct {
	base, suite               string
	components, architectures []string
	// keyrings are paths, or a key itself. With none, the system's trusted keys count.
	keyrings []string
	// source is the first repository that has the same keys. A distribution's updates are thus one source with it.
	source string
}

func entriesOf(config *ecosystem.Config) []entry {
	entries, _ := config.Own.([]entry)
	return entries
}

// Configure reads the host's sources, where APT_CONFIG may have moved them.
func (Ecosystem) Configure(string) (*ecosystem.Config, error) {
	config := ecosystem.NewConfig("")
	places := map[string]string{
		"sourcelist": "/etc/apt/sources.list", "sourceparts": "/etc/apt/sources.list.d", "netrc": "/etc/apt/auth.conf",
		"netrcparts": "/etc/apt/auth.conf.d",
	}
	if os.Getenv("APT_CONFIG") != "" {
		config.Fail("APT_CONFIG", askApt(places))
	}
	var entries []entry
	for _, file := range append([]string{places["sourcelist"]}, filesIn(places["sourceparts"])...) {
		if ending := filepath.Ext(file); ending == ".sources" || ending == ".list" {
			more, err := parseSources(config.ReadFile(file), ending == ".sources")
			config.Fail(file, err)
			entries = append(entries, more...)
		}
	}
	adopt(config, entries)
	for _, file := range append(filesIn(places["netrcparts"]), places["netrc"]) {
		config.Netrc(file)
	}
	return config, nil
}

// adopt makes the entries that lie on the web the configuration's sources.
func adopt(config *ecosystem.Config, entries []entry) {
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !strings.HasPrefix(e.base, "http") })
	for i := range entries {
		e := &entries[i]
		e.base = config.Source("apt's sources", e.base)
		e.source = entries[slices.IndexFunc(entries[:i+1], func(other entry) bool {
			return slices.Equal(other.keyrings, e.keyrings) && (len(e.keyrings) > 0 || domainOf(other.base) == domainOf(e.base))
		})].base
		config.User[ecosystem.EveryName] = cmp.Or(config.User[ecosystem.EveryName], e.source)
		config.Also = append(config.Also, e.base)
	}
	config.Own = entries
}

func domainOf(base string) string {
	labels := strings.Split(ecosystem.Origin(base), ".")
	return strings.Join(labels[max(len(labels)-2, 0):], ".")
}

func askApt(places map[string]string) error {
	args := []string{"shell"}
	for key := range places {
		args = append(args, key, "Dir::Etc::"+key+"/f")
	}
	output, err := exec.CommandContext(context.Background(), "apt-config", args...).Output()
	maps.Copy(places, ecosystem.ReadVariables(output))
	return err
}

func filesIn(dir string) (files []string) {
	entries, _ := os.ReadDir(dir) // most hosts lack some of these folders
	for _, entry := range entries {
		files = append(files, filepath.Join(dir, entry.Name()))
	}
	return files
}

func splitList(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func newEntry(base, suite string, components []string, architectures, signedBy string) entry {
	e := entry{base: base, suite: suite, components: components, architectures: splitList(cmp.Or(architectures, runtime.GOARCH))}
	if isArmored([]byte(signedBy)) {
		e.keyrings = []string{strings.ReplaceAll(signedBy, "\n.\n", "\n\n") + "\n"}
	} else {
		e.keyrings = slices.DeleteFunc(splitList(signedBy), func(word string) bool { return !filepath.IsAbs(word) })
	}
	return e
}

func parseSources(data []byte, inParagraphs bool) (entries []entry, err error) {
	if !inParagraphs {
		return fromLines(string(data))
	}
	for fields := range paragraphs(bytes.NewReader(data), &err) {
		entries = append(entries, fromParagraph(fields)...)
	}
	return entries, err
}

func fromParagraph(fields map[string]string) (entries []entry) {
	if !slices.Contains(strings.Fields(fields["types"]), "deb") || strings.EqualFold(fields["enabled"], "no") {
		return nil
	}
	for base := range strings.FieldsSeq(fields["uris"]) {
		for suite := range strings.FieldsSeq(fields["suites"]) {
			entries = append(entries, newEntry(base, suite, strings.Fields(fields["components"]), fields["architectures"], fields["signed-by"]))
		}
	}
	return entries
}

// fromLines reads "deb [options] URI SUITE COMPONENT...".
func fromLines(list string) (entries []entry, err error) {
	for line := range strings.Lines(list) {
		line, _, _ = strings.Cut(line, "#")
		options := map[string]string{}
		if before, rest, has := strings.Cut(line, "["); has && strings.TrimSpace(before) == "deb" {
			inside, after, _ := strings.Cut(rest, "]")
			for option := range strings.FieldsSeq(inside) {
				key, value, _ := strings.Cut(option, "=")
				options[key] = value
			}
			line = before + " " + after
		}
		switch fields := strings.Fields(line); {
		case len(fields) == 0 || fields[0] == "deb-src":
		case fields[0] != "deb" || len(fields) < 3:
			return entries, cmp.Or(ecosystem.CheckText([]byte(list)), errors.New("a line is not deb URI SUITE COMPONENT"))
		default:
			entries = append(entries, newEntry(fields[1], fields[2], fields[3:], options["arch"], options["signed-by"]))
		}
	}
	return entries, nil
}

func isArmored(keyring []byte) bool { return bytes.Contains(keyring, []byte("-----BEGIN PGP")) }

// readKeyring returns nothing for a file that cannot be read, which then verifies no signature.
func readKeyring(keyring string) []byte {
	if isArmored([]byte(keyring)) {
		return []byte(keyring)
	}
	content, _ := os.ReadFile(keyring)
	return content
}
