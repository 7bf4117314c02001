package pypi

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/provgate/provgate/internal/ecosystem"
	"github.com/provgate/provgate/internal/problem"
)

type pipenvPackage struct {
	Version      string   `json:"version"`
	Markers      string   `json:"markers"`
	Hashes       []string `json:"hashes"`
	Index        string   `json:"index"`
	Git          string   `json:"git"`
	Ref          string   `json:"ref"`
	File         string   `json:"file"`
	Path         string   `json:"path"`
	Subdirectory string   `json:"subdirectory"`
}

type pipenvFile struct {
	Meta struct {
		Spec     int `json:"pipfile-spec"`
		Requires struct {
			Python string `json:"python_version"`
		} `json:"requires"`
		Sources []struct {
			Name string `json:"name"`
			URL  string `json:"url"`
		} `json:"sources"`
	} `json:"_meta"`
	Default map[string]pipenvPackage  `json:"default"`
	Develop map[string]pipenvPackage  `json:"develop"`
	Others  map[string]jsontext.Value `json:",unknown"`
}

// defersToUser reports whether deferToUser sees to an index. The names of one that it missed would go to the public index.
func (l *lock) defersToUser(address string) bool {
	return isVariable(address) && bytes.Contains(readIfAny(l.file.Dir, pipenvLock), []byte(`"$`))
}

// readPipenv installs the default and the development packages.
func (l *lock) readPipenv() error {
	var file pipenvFile
	if err := json.Unmarshal(l.file.Data, &file); err != nil {
		return ecosystem.ExplainJSON(l.file.Data, err)
	}
	if file.Meta.Spec != 6 {
		return problem.Fail("its pipfile-spec is %d, not 6", file.Meta.Spec).Hint("write it anew: %s", ecosystem.Record("pipenv", "lock"))
	}
	if python := file.Meta.Requires.Python; python != "" {
		l.Python = "==" + python + ".*"
	}
	for category := range ecosystem.InOrder(file.Others) {
		l.notes = append(l.notes, "the category "+category+" is not approved: only default and develop are installed")
	}
	indexes := map[string]string{}
	for _, source := range slices.Backward(file.Meta.Sources) {
		index, err := indexURL(source.URL)
		if err != nil && !l.defersToUser(source.URL) {
			return err
		}
		indexes[source.Name] = index
		indexes[""] = index // a package that names none comes from the first
	}
	for i, category := range []map[string]pipenvPackage{file.Default, file.Develop} {
		for name, p := range ecosystem.InOrder(category) {
			first, shared := file.Default[name]
			l.entries++
			if i > 0 && shared && (first.Version != p.Version || first.Markers == p.Markers) {
				continue // the default category's version wins
			}
			r, err := l.addRoot(name, strings.TrimLeft(p.Version, "="), p.Markers)
			if err == nil {
				err = r.addPipenv(p, indexes)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *release) addPipenv(p pipenvPackage, indexes map[string]string) error {
	r.Subdirectory = p.Subdirectory
	index, known := indexes[p.Index]
	switch {
	case p.Git != "":
		return r.addAddress(gitAddress(p.Git, p.Ref), "")
	case p.File != "" || p.Path != "":
		return r.addAddress(cmp.Or(p.File, p.Path), append(p.Hashes, "")[0])
	case !known && p.Index != "":
		return fmt.Errorf("%s comes from the source %q, which it does not list", r, p.Index)
	}
	return r.addHashes(index, p.Hashes)
}

// addHashes pins files that are known by their hashes alone or, if there is none, all that the release has.
func (r *release) addHashes(index string, hashes []string) error {
	if len(hashes) == 0 {
		hashes = []string{""}
	}
	for _, hash := range hashes {
		if err := r.addFile(index, "", hash, ""); err != nil {
			return err
		}
	}
	return nil
}
