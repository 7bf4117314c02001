package testregistry

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type file struct {
	content  []byte
	modified time.Time
}

// A Release is one version in any ecosystem but npm.
type Release struct {
	Name, Version string
	// Needs are dependencies, in the ecosystem's own words. Files are added to the default ones.
	Needs []string
	Files map[string]string
	// Age is the time since publication; the default is 30 days.
	Age time.Duration
	// Tag is a wheel's; "source" makes a source distribution.
	Tag string

	// Publishing sets these.
	File, URL, SHA256 string
}

func (p *Release) published() time.Time {
	return time.Now().Add(-cmp.Or(p.Age, 30*24*time.Hour)).UTC().Truncate(time.Second)
}

func (p *Release) with(defaults map[string]string) map[string]string {
	maps.Copy(defaults, p.Files)
	return defaults
}

// Put serves content at a path.
func (r *Registry) Put(path string, content []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = file{content, r.files[path].modified}
}

// Get returns what Put serves at a path.
func (r *Registry) Get(path string) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.files[path].content
}

func (r *Registry) appendTo(path, format string, args ...any) {
	r.Put(path, fmt.Appendf(slices.Clone(r.Get(path)), format, args...))
}

func (r *Registry) putArtifact(p *Release, path string, content []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = file{content, p.published()}
	p.File = path[strings.LastIndex(path, "/")+1:]
	p.URL = r.URL + path
	p.SHA256 = fmt.Sprintf("%x", sha256.Sum256(content))
}

// Zip returns an archive of the files, with prefix before each name.
func Zip(prefix string, files map[string]string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, _ := w.Create(prefix + name)
		_, _ = entry.Write([]byte(files[name]))
	}
	_ = w.Close()
	return archive.Bytes()
}

func tarball(prefix string, files map[string]string) []byte {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, Entry{Content: files[name]})
		entries[len(entries)-1].Name = prefix + name
	}
	return Pack(entries...)
}
