package oci

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/treestore"
)

// stacked applies layers whose entries are written "folder/", "link>target", "hard=target" or "file".
func stacked(store *treestore.Store, layers ...string) (*node, error) {
	root := newFolder()
	for _, layer := range layers {
		var packed bytes.Buffer
		w := tar.NewWriter(&packed)
		for entry := range strings.FieldsSeq(layer) {
			header := &tar.Header{Name: entry, Typeflag: tar.TypeReg}
			if name, target, is := strings.Cut(entry, ">"); is {
				header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
			} else if name, target, is := strings.Cut(entry, "="); is {
				header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}
			} else if strings.HasSuffix(entry, "/") {
				header.Typeflag = tar.TypeDir
			}
			w.WriteHeader(header)
		}
		w.Close()
		digest, _ := store.Put(&packed, "")
		unit, err := store.Unpack(digest, rules, func(packed *io.SectionReader, add archive.AddFile) error {
			return unpackLayer(packed, archive.NewBudget(policy.DefaultLimits, packed.Size()), add)
		})
		if err == nil {
			err = root.stack(unit)
		}
		if err != nil {
			return nil, err
		}
	}
	return root, nil
}

func (n *node) list(prefix string) (paths []string) {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		switch child := n.children[name]; {
		case child.target != "":
			paths = append(paths, prefix+name+">"+child.target)
		case child.children == nil:
			paths = append(paths, prefix+name)
		default:
			paths = append(append(paths, prefix+name+"/"), child.list(prefix+name+"/")...)
		}
	}
	return paths
}

func TestLayersStack(t *testing.T) {
	store, _ := treestore.Open(t.TempDir())
	for layers, want := range map[string]string{
		"a/x a/y | a/.wh.x":                      "a/ a/y",
		"a/x | a/y a/.wh..wh..opq":               "a/ a/y",
		"x | x .wh.x":                            "x",
		"a/x | a":                                "a",
		"a | a/ a/x":                             "a/ a/x",
		"usr/bin/ bin>usr/bin | bin/sh":          "bin>usr/bin usr/ usr/bin/ usr/bin/sh",
		"usr/x bin>/usr | bin/ bin/.wh..wh..opq": "bin/ usr/ usr/x",
		"b/c/x a>b | a/ a/c/.wh.x":               "a/ a/c/ b/ b/c/ b/c/x",
		"u/c/x l>u | l/c/ l/c/.wh.x":             "l>u u/ u/c/",
		"/x ./y=x | .wh.x":                       "y",
		"../x":                                   "leaves the image's root",
		"x=../../etc/passwd":                     "leaves the image's root",
		"x=etc/passwd":                           "no file of the image",
		"out>/etc out/passwd":                    "link of its own",
		"out>../.. | out/x":                      "leaves the image's root through a link",
		"a>b b>a | a/x":                          "through a link",
	} {
		root, err := stacked(store, strings.Split(layers, "|")...)
		if err != nil && (!problem.Refused(err) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: %v, want %s", layers, err, want)
		} else if err == nil && strings.Join(root.list(""), " ") != want {
			t.Errorf("%s: %q, want %s", layers, root.list(""), want)
		}
	}
}

func TestAnyLayersAreRefusedOrLeaveOnlyPlainNames(t *testing.T) {
	store, _ := treestore.Open(t.TempDir())
	const name = `/?((a|b|\.|\.\.|\.wh\.a|\.wh\.\.wh\.\.opq|\.wh\.)/){0,2}(a|b|\.\.|\.wh\.a|\.wh\.\.wh\.\.opq)`
	rapid.Check(t, func(t *rapid.T) {
		root, err := stacked(store, rapid.SliceOfN(rapid.StringMatching(`(`+name+`(/|[>=]`+name+`)? ){1,3}`), 1, 3).Draw(t, "layers")...)
		if err != nil {
			if !problem.Refused(err) {
				t.Fatal(err)
			}
			return
		}
		for _, path := range root.list("") {
			if path, _, _ = strings.Cut(path, ">"); strings.Contains("/"+path, "/..") {
				t.Fatalf("it has %s", path)
			}
		}
	})
}

func TestAReferenceReadsAsItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, err := ParseReference(rapid.StringMatching(`([a-zA-Z.]{1,8}(:[0-9]{1,4})?/)?[a-z./_]{1,9}(:[a-zA-Z0-9.]{1,4})?(@sha256:[0-9a-f]{64})?`).Draw(t, "reference"))
		if err != nil {
			return
		}
		if again, err := ParseReference(r.String()); err != nil || again.Key() != r.Key() {
			t.Fatalf("%s became %s: %v", r, again, err)
		}
	})
}

func TestLayersImplyOnlySoManyFolders(t *testing.T) {
	store, _ := treestore.Open(t.TempDir())
	deep := strings.Repeat("a/", 300)
	for _, layers := range [][]string{{deep + "x"}, {"link>" + deep, "link/x"}} {
		if _, err := stacked(store, layers...); !problem.Refused(err) || !strings.Contains(err.Error(), "256") {
			t.Errorf("%.40q: %v", layers, err)
		}
	}
}
