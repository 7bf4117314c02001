package testregistry

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/dirhash"
)

// The paths of a registry's indexes.
const (
	Simple = "/simple"
	Proxy  = "/go"
	Sparse = "/cargo"
	Maven  = "/maven"
)

// Wheel publishes a Python project whose module has WHO, its name and version.
func (r *Registry) Wheel(p Release) *Release {
	p.Version = cmp.Or(p.Version, "1.0.0")
	module := strings.ReplaceAll(p.Name, "-", "_")
	stem := module + "-" + p.Version
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\nProvides-Extra: all\n", p.Name, p.Version)
	for _, needed := range p.Needs {
		metadata += "Requires-Dist: " + needed + "\n"
	}
	source := fmt.Sprintf("WHO = '%s@%s'\ndef main(): print(WHO)\n", p.Name, p.Version)
	if p.Tag == "source" {
		r.putArtifact(&p, "/files/"+stem+".tar.gz", tarball(stem+"/", p.with(map[string]string{"PKG-INFO": metadata, module + ".py": source})))
	} else {
		info := stem + ".dist-info/"
		tag := cmp.Or(p.Tag, "py3-none-any")
		files := p.with(map[string]string{
			module + "/__init__.py": source, info + "METADATA": metadata,
			info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + tag + "\n",
		})
		files[info+"RECORD"] = strings.Join(slices.Sorted(maps.Keys(files)), ",,\n") + ",,\n" + info + "RECORD,,\n"
		r.putArtifact(&p, "/files/"+stem+"-"+tag+".whl", Zip("", files))
	}
	r.appendTo(Simple+"/"+p.Name+"/",
		"<html><a href='../../files/%s#sha256=%s' data-upload-time='%s' data-provenance='/integrity/%s'>%[1]s</a>\n",
		p.File, p.SHA256, p.published().Format(time.RFC3339), p.File)
	return &p
}

// Module publishes a Go module whose package has Who, and returns its lines for go.sum.
func (r *Registry) Module(p Release) (sums string) {
	p.Version = cmp.Or(p.Version, "v1.0.0")
	mod := "module " + p.Name + "\n\ngo 1.21\n"
	for _, needed := range p.Needs {
		mod += "require " + needed + "\n"
	}
	files := p.with(map[string]string{"go.mod": mod, "who.go": fmt.Sprintf("package lib\n\nconst Who = %q\n", p.Name+"@"+p.Version)})
	base := Proxy + "/" + p.Name + "/@v/"
	prefix := p.Name + "@" + p.Version + "/"
	r.putArtifact(&p, base+p.Version+".zip", Zip(prefix, files))
	r.Put(base+p.Version+".mod", []byte(mod))
	r.Put(base+p.Version+".info", []byte(Encode(JSON{"Version": p.Version, "Time": p.published()})))
	r.appendTo(base+"list", "%s\n", p.Version)
	open := func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(files[strings.TrimPrefix(name, prefix)])), nil
	}
	var names []string
	for name := range files {
		names = append(names, prefix+name)
	}
	whole, _ := dirhash.Hash1(names, open)
	alone, _ := dirhash.Hash1([]string{"go.mod"}, open)
	return fmt.Sprintf("%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", p.Name, p.Version, whole, alone)
}

// Crate publishes a crate that has WHO. Its name must have four letters or more. Its Needs are names, of which it takes version 1.
func (r *Registry) Crate(p Release) *Release {
	p.Version = cmp.Or(p.Version, "1.0.0")
	r.Put(Sparse+"/config.json", []byte(Encode(JSON{"dl": r.URL + "/crates/{crate}-{version}.crate"})))
	var declared string
	var listed []string
	for _, needed := range p.Needs {
		declared += needed + " = \"1\"\n"
		listed = append(listed, fmt.Sprintf(`{"name":%q,"req":"^1","features":[],"optional":false,"default_features":true}`, needed))
	}
	if declared != "" {
		declared = "[dependencies]\n" + declared
	}
	r.putArtifact(&p, "/crates/"+p.Name+"-"+p.Version+".crate", tarball(p.Name+"-"+p.Version+"/", p.with(map[string]string{
		"Cargo.toml": fmt.Sprintf("[package]\nname = %q\nversion = %q\nedition = \"2021\"\n", p.Name, p.Version) + declared,
		"src/lib.rs": fmt.Sprintf("pub const WHO: &str = %q;\n", p.Name+"@"+p.Version),
	})))
	r.appendTo(Sparse+"/"+p.Name[:2]+"/"+p.Name[2:4]+"/"+p.Name,
		`{"name":%q,"vers":%q,"deps":[%s],"cksum":%q,"features":{},"yanked":false,"pubtime":%q}`+"\n",
		p.Name, p.Version, strings.Join(listed, ","), p.SHA256, p.published().Format(time.RFC3339))
	return &p
}

// POM publishes GROUP/ARTIFACT with a jar, and returns the jar.
func (r *Registry) POM(p Release, packaging string) *Release {
	p.Version = cmp.Or(p.Version, "1.0")
	group, artifact, _ := strings.Cut(p.Name, "/")
	stem := Maven + "/" + strings.ReplaceAll(group, ".", "/") + "/" + artifact + "/" + p.Version + "/" + artifact + "-" + p.Version
	pom := fmt.Sprintf("<project><modelVersion>4.0.0</modelVersion><groupId>%s</groupId>"+
		"<artifactId>%s</artifactId><version>%s</version><packaging>%s</packaging></project>",
		group, artifact, p.Version, packaging)
	for _, f := range []struct {
		ending  string
		content []byte
	}{{".pom", []byte(pom)}, {".jar", Zip("", map[string]string{"who": r.URL})}} {
		r.putArtifact(&p, stem+f.ending, f.content)
		r.Put(stem+f.ending+".sha1", fmt.Appendf(nil, "%x", sha1.Sum(f.content)))
	}
	return &p
}
