package upstream

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"
)

// FuzzCommitListing takes what git prints of a stranger's commit, whose trees may name anything.
func FuzzCommitListing(f *testing.F) {
	f.Add("040000 tree ab -\ta\x00100644 blob cd 3\ta/b\x00120000 blob ef 1\tc\x00160000 commit 01 -\td\x00")
	f.Add("120000 blob ef 1\ta\x00100644 blob cd 3\ta/b\x00")
	f.Fuzz(func(t *testing.T, listing string) {
		files := &CommitFiles{entries: map[string]*commitEntry{".": {name: ".", mode: fs.ModeDir}}}
		limits := CommitLimits{Entries: 20, Bytes: 1 << 10}
		if files.list(strings.NewReader(listing), limits) != nil {
			return
		}
		for name, entry := range files.entries {
			if !fs.ValidPath(name) || (!entry.IsDir() && len(entry.children) > 0) || len(files.entries) > int(limits.Entries) {
				t.Fatalf("it lists %q as %+v, among %d", name, entry, len(files.entries))
			}
		}
	})
}

// FuzzRestore takes an archive's entries, each a line of a kind, a name and a content. Bytes would seldom pass tar's checksums.
func FuzzRestore(f *testing.F) {
	const approved = "file package/a/b one\nprogram package/a.c two\nlink package/d a/b"
	// git itself gave these ids to those files and a submodule.
	checkout := Checkout{
		{ID: "7b64b4ec45764f01bd914c771b4f85352790e8df", Object: []byte("tree a31e2081bf4cd4868cc043f0a534302873482e76\n\nfirst\n")},
		{ID: strings.Repeat("1", 40), Path: "sub"},
	}
	restore := func(t testing.TB, lines string) error {
		dir := t.TempDir()
		restored, err := EmptyCopy(dir)
		if err != nil {
			t.Fatal(err)
		}
		archive, _ := archiveOf(lines)
		err = restored.Restore(bytes.NewReader(archive), checkout, checkout[0])
		if branches, _ := os.ReadDir(dir + "/refs/heads"); (len(branches) == 1) != (err == nil) {
			t.Fatalf("it has %d branches after the error %v", len(branches), err)
		}
		return err
	}
	for _, seed := range []string{approved, "folder package/a/ \nfile package/d old\n" + approved + "\nfile package/sub/e three\nfile f four"} {
		if err := restore(f, seed); err != nil {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Add(strings.Replace(approved, "program", "file", 1))
	_, want := archiveOf(approved)
	f.Fuzz(func(t *testing.T, lines string) {
		if restore(t, lines) != nil {
			return
		}
		_, files := archiveOf(lines)
		for name := range want {
			// What lies below a file's name is replaced by that file, or left out.
			maps.DeleteFunc(files, func(other, _ string) bool { return strings.HasPrefix(other, name+"/") })
		}
		maps.DeleteFunc(files, func(name, _ string) bool {
			return !strings.HasPrefix(name, archiveTop) || strings.HasPrefix(name, archiveTop+"sub/")
		})
		if !maps.Equal(files, want) {
			t.Fatalf("%q passes for the commit", files)
		}
	})
}

// archiveOf also returns the kind and content of the last file or link with each name.
func archiveOf(lines string) (archive []byte, files map[string]string) {
	kinds := map[string]tar.Header{
		"file":    {Typeflag: tar.TypeReg, Mode: 0o644},
		"program": {Typeflag: tar.TypeReg, Mode: 0o755},
		"link":    {Typeflag: tar.TypeSymlink},
		"folder":  {Typeflag: tar.TypeDir},
	}
	files = map[string]string{}
	var packed bytes.Buffer
	for line := range strings.SplitSeq(lines, "\n") {
		kind, rest, _ := strings.Cut(line, " ")
		name, content, _ := strings.Cut(rest, " ")
		header, known := kinds[kind]
		header.Name = name
		if header.Typeflag == tar.TypeReg {
			header.Size = int64(len(content))
		} else {
			header.Linkname = content
		}
		// A writer that has refused a header is of no more use, so each entry has its own.
		writer := tar.NewWriter(&packed)
		if !known || writer.WriteHeader(&header) != nil {
			continue
		}
		writer.Write([]byte(content[:header.Size]))
		writer.Flush()
		if kind != "folder" {
			files[name] = kind + " " + content
		}
	}
	return packed.Bytes(), files
}
