package gomod

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// Normalise gives the program the rebuilt one's build ID, which hashes the build's folders and how its flags were spelled.
// Only the rebuilt file says where that lies, so a publisher cannot have anything else taken for it.
func (p *program) Normalise(rebuilt []byte) ([]byte, string) {
	const page = 4 << 10
	if len(rebuilt) != len(p.content) {
		return p.content, ""
	}
	object := readObject(rebuilt)
	content := bytes.Clone(p.content)
	for _, id := range object.buildIDs {
		copy(id.of(content), id.of(rebuilt))
	}
	// The linker's signature for macOS has no key. It lists the hash of each page, which follows the page.
	signature := object.signature.of(content)
	for start := 0; len(signature) > 0 && start+page <= len(content); start += page {
		if bytes.Equal(p.content[start:start+page], content[start:start+page]) {
			continue
		}
		was := sha256.Sum256(p.content[start : start+page])
		now := sha256.Sum256(content[start : start+page])
		copy(signature, bytes.Replace(signature, was[:], now[:], 1))
	}
	return content, "build ID"
}

// Explain implements ecosystem.Executable.
func (p *program) Explain(rebuilt []byte) (diff, causes []string) {
	if other := parseProgram(rebuilt); other != nil {
		diff = onlyIn(infoLines(other), infoLines(p), "")
	}
	functions, files := readNames(p.content)
	ownFunctions, ownFiles := readNames(rebuilt)
	code := slices.Concat(onlyIn(ownFiles, files, "file "), onlyIn(ownFunctions, functions, "function "))
	content, _ := p.Normalise(rebuilt)
	if changed := changedSections(rebuilt, content); len(changed) > 0 {
		diff = append(diff, "sections: "+text.Few(changed, 6))
	}
	if p.settings["vcs.modified"] == "true" {
		causes = append(causes, "it was built from a checkout with changes that were not committed")
	}
	if slices.Contains(functions, "crosscall2") && p.settings["CGO_ENABLED"] == "1" {
		causes = append(causes, "it uses cgo, and does not record its C compiler, that compiler's libraries, or their versions")
	}
	if p.trimmed() && len(code) == 0 {
		causes = append(causes, "with -trimpath a program does not record its -ldflags, which may have set a variable")
	}
	return append(diff, code...), causes
}

func infoLines(p *program) []string {
	return strings.Split(strings.ReplaceAll(p.info.String(), "\t", " "), "\n")
}

// onlyIn lists a few of the names that only one side has.
func onlyIn(rebuilt, published []string, kind string) (diff []string) {
	const most = 5
	add := func(sign string, names, others []string) {
		known := map[string]bool{"": true}
		for _, name := range others {
			known[name] = true
		}
		only := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return known[name] })
		for _, name := range only[:min(len(only), most)] {
			diff = append(diff, sign+kind+name)
		}
		if len(only) > most {
			diff = append(diff, fmt.Sprintf("%s… and %d more", sign, len(only)-most))
		}
	}
	add("-", rebuilt, published)
	add("+", published, rebuilt)
	return diff
}

func changedSections(rebuilt, published []byte) (changed []string) {
	own := map[string][]byte{}
	for _, s := range readObject(rebuilt).sections {
		own[s.name] = s.of(rebuilt)
	}
	for _, s := range readObject(published).sections {
		if !bytes.Equal(own[s.name], s.of(published)) {
			changed = append(changed, s.name)
		}
	}
	return changed
}
