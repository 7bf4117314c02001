package oci

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/problem"
	reg "github.com/provgate/provgate/internal/testregistry"
	"github.com/provgate/provgate/internal/treestore"
)

func FuzzLayer(f *testing.F) {
	entries := []reg.Entry{
		{Header: tar.Header{Name: "a/é"}, Content: "x"}, {Header: tar.Header{Name: "a/.wh.b"}},
		{Header: tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: "/a"}}, {Header: tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "a/é"}},
	}
	f.Add(reg.PlainLayer(entries...).Content)
	f.Add(reg.Pack(entries...))
	store, _ := treestore.Open(f.TempDir())
	f.Fuzz(func(t *testing.T, layer []byte) {
		unpack := func(packed *io.SectionReader, add archive.AddFile) error {
			return unpackLayer(packed, archive.NewBudget(policy.Limits{Unpacked: 1 << 20, Entries: 100, Ratio: 500}, packed.Size()), add)
		}
		// The store is slow, and most inputs do not get that far.
		err := unpack(io.NewSectionReader(bytes.NewReader(layer), 0, int64(len(layer))), func(string, fs.FileMode, io.Reader) error { return nil })
		root := newFolder()
		if err == nil {
			digest, _ := store.Put(bytes.NewReader(layer), "")
			var unit *treestore.Unit
			if unit, err = store.Unpack(digest, rules, unpack); err == nil {
				err = root.stack(unit)
			}
		}
		if err != nil && !problem.Refused(err) {
			t.Fatal(err)
		}
		root.checkNames(t)
	})
}

func (n *node) checkNames(t *testing.T) {
	for name, child := range n.children {
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\x00") {
			t.Fatalf("the image has the name %q", name)
		}
		child.checkNames(t)
	}
}
