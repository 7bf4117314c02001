// Package testregistry is a registry on loopback for every ecosystem, for tests and the demo.
package testregistry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha1"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// JSON is an object.
type JSON = map[string]any

// A Package is one release.
type Package struct {
	Name, Version string
	// Fields go into both package.json and the metadata. The other two go into just one, for a release that lies.
	Fields, TarballFields, ListedFields JSON
	// Files replace the default index.js, which exports name@version. Entries are added as they are.
	Files   map[string]string
	Entries []Entry
	// Age is the time since publication; the default is 30 days.
	Age time.Duration
	// Dist is added to the metadata's dist.
	Dist JSON

	// Publish sets these.
	Tarball        []byte
	URL, Integrity string
	added          time.Time
}

// An Entry is a tar header with its content.
type Entry struct {
	tar.Header
	Content string
}

// Encode returns v as JSON.
func Encode(v any) string {
	encoded, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		panic(err)
	}
	return string(encoded) + "\n"
}

// Merge returns the union of objects. A later one wins, and nil removes a key.
func Merge(objects ...JSON) JSON {
	merged := JSON{}
	for _, object := range objects {
		maps.Copy(merged, object)
	}
	maps.DeleteFunc(merged, func(_ string, value any) bool { return value == nil })
	return merged
}

// Pack returns a gzipped tar archive.
func Pack(entries ...Entry) []byte {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	for _, e := range entries {
		e.Mode = cmp.Or(e.Mode, 0o644)
		e.Size = int64(len(e.Content))
		if err := files.WriteHeader(&e.Header); err != nil {
			panic(err)
		}
		_, _ = files.Write([]byte(e.Content))
	}
	_ = files.Close()
	_ = compressed.Close()
	return archive.Bytes()
}

// Integrity returns the SHA-512 of data as npm writes it.
func Integrity(data []byte) string {
	sum := sha512.Sum512(data)
	return "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

// SHA1 returns the tarball's SHA-1.
func (p *Package) SHA1() []byte {
	sum := sha1.Sum(p.Tarball)
	return sum[:]
}

// Locked returns the package's entry in a lockfile, with changes.
func (p *Package) Locked(changes ...JSON) JSON {
	entry := Merge(JSON{"version": p.Version, "resolved": p.URL, "integrity": p.Integrity}, p.Fields, JSON{"scripts": nil})
	if p.Fields["scripts"] != nil {
		entry["hasInstallScript"] = true
	}
	return Merge(append([]JSON{entry}, changes...)...)
}

// A Registry serves what was published to it, and remembers what it was asked.
type Registry struct {
	*httptest.Server

	mu        sync.Mutex
	packages  map[string][]*Package
	files     map[string]file
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
	noTimes   bool
}

// New starts a registry.
func New() *Registry {
	r := &Registry{packages: map[string][]*Package{}, files: map[string]file{}}
	r.Server = httptest.NewServer(r)
	return r
}

// Publish builds a release and lists it, in place of any with its version.
func (r *Registry) Publish(p Package) *Package {
	p.Version = cmp.Or(p.Version, "1.0.0")
	p.added = time.Now()
	files := map[string]string{
		"package.json": Encode(Merge(JSON{"name": p.Name, "version": p.Version}, p.Fields, p.TarballFields)),
		"index.js":     fmt.Sprintf("module.exports = %q;\n", p.Name+"@"+p.Version),
	}
	maps.Copy(files, p.Files)
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, Entry{tar.Header{Name: "package/" + name}, files[name]})
	}
	p.Tarball = Pack(append(entries, p.Entries...)...)
	p.Integrity = Integrity(p.Tarball)
	p.URL = fmt.Sprintf("%s/%s/-/%s-%s.tgz", r.URL, p.Name, path.Base(p.Name), p.Version)

	r.mu.Lock()
	defer r.mu.Unlock()
	others := slices.DeleteFunc(r.packages[p.Name], func(other *Package) bool { return other.Version == p.Version })
	r.packages[p.Name] = append(others, &p)
	return &p
}

// Intercept lets answer take any request first. It returns whether it did.
func (r *Registry) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = answer
}

// HideTimes leaves publish times out of the metadata, as some mirrors do.
func (r *Registry) HideTimes() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noTimes = true
}

// Requests returns the paths that were asked for since the last call.
func (r *Registry) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := r.requests
	r.requests = nil
	return asked
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	name, file, isTarball := strings.Cut(request.URL.Path[1:], "/-/")
	r.mu.Lock()
	r.requests = append(r.requests, request.URL.Path)
	static, isStatic := r.files[request.URL.Path]
	releases := slices.Clone(r.packages[name])
	intercept := r.intercept
	noTimes := r.noTimes
	r.mu.Unlock()
	if intercept != nil && intercept(w, request) {
		return
	}
	if isStatic {
		http.ServeContent(w, request, "", static.modified, bytes.NewReader(static.content))
		return
	}
	versions := JSON{}
	times := JSON{}
	for _, p := range releases {
		if isTarball && file == path.Base(p.URL) {
			_, _ = w.Write(p.Tarball)
			return
		}
		dist := Merge(JSON{"tarball": p.URL, "integrity": p.Integrity, "shasum": fmt.Sprintf("%x", p.SHA1())}, p.Dist)
		versions[p.Version] = Merge(JSON{"name": p.Name, "version": p.Version, "dist": dist}, p.Fields, p.ListedFields)
		if !noTimes {
			times[p.Version] = p.added.Add(-cmp.Or(p.Age, 30*24*time.Hour)).UTC().Format(time.RFC3339)
		}
	}
	if isTarball || len(releases) == 0 {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprint(w,
		Encode(JSON{"name": name, "dist-tags": JSON{"latest": releases[len(releases)-1].Version}, "versions": versions, "time": times}))
}

// Project returns a package.json and a lockfile that depend on packages. entries changes or adds lockfile entries.
func Project(packages []*Package, entries JSON) (packageJSON, lockfile JSON) {
	dependencies := JSON{}
	locked := JSON{}
	for _, p := range packages {
		dependencies[p.Name] = p.Version
		locked["node_modules/"+p.Name] = p.Locked()
	}
	packageJSON = JSON{"name": "app", "version": "1.0.0", "dependencies": dependencies}
	return packageJSON, JSON{
		"name": "app", "version": "1.0.0", "lockfileVersion": 3, "requires": true, "packages": Merge(JSON{"": packageJSON}, locked, entries),
	}
}
