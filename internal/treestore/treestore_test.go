package treestore_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/internal/trust"
	"github.com/provgate/provgate/manifest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// approve returns a store, and a manifest that pins the artifact "pinned".
func approve(t *testing.T) (*treestore.Store, *manifest.Verified) {
	repo := must(must(trust.Create(filepath.Join(t.TempDir(), "trust"))).Approve(&manifest.Manifest{
		Key: "npm-01", Expires: time.Now().Add(time.Hour), Packages: []manifest.Package{{Digest: manifest.Sum([]byte("pinned"))}},
	}))
	return must(treestore.Open(t.TempDir())), must(repo.Manifest("npm-01"))
}

func unit(store *treestore.Store, content, name string) (*treestore.Unit, error) {
	digest := must(store.Put(strings.NewReader(content), manifest.Sum([]byte(content))))
	return store.Unpack(digest, "test", func(archive *io.SectionReader, add func(string, fs.FileMode, io.Reader) error) error {
		return add(name, 0o644|fs.ModeSetuid, archive)
	})
}

func TestOnlyAVerifiedManifestOpensTheStore(t *testing.T) {
	store, verified := approve(t)
	pinned := must(unit(store, "pinned", "file"))
	stranger := must(unit(store, "stranger", "file"))
	compose := func(m *manifest.Verified, u *treestore.Unit) error {
		_, err := store.Compose(m, "", func(tree *treestore.Draft) error { tree.Link("file", u, "file"); return nil })
		return err
	}
	if err := compose(verified, pinned); err != nil {
		t.Fatal(err)
	}
	_, unpinnedBlob := store.Blob(verified, manifest.Sum([]byte("stranger")))
	_, unverifiedBlob := store.Blob(new(manifest.Verified), manifest.Sum([]byte("pinned")))
	_, unverifiedFind := store.Find(new(manifest.Verified), "")
	for i, err := range []error{unpinnedBlob, unverifiedBlob, unverifiedFind, compose(verified, stranger), compose(new(manifest.Verified), pinned)} {
		if !errors.Is(err, manifest.ErrRefused) {
			t.Errorf("attempt %d: %v", i, err)
		}
	}
}

func TestNoPathLeavesItsFolder(t *testing.T) {
	store, verified := approve(t)
	for _, path := range []string{"../x", "/x", "a/../../x", "", ".", "a\x00b"} {
		_, unpackErr := unit(store, "pinned", path)
		_, composeErr := store.Compose(verified, "", func(tree *treestore.Draft) error { tree.Write(path, 0o644, nil); return nil })
		if !errors.Is(unpackErr, manifest.ErrRefused) || !errors.Is(composeErr, manifest.ErrRefused) {
			t.Errorf("%q: %v, %v", path, unpackErr, composeErr)
		}
	}
}

func TestDigestCoversPathsContentsModesAndLinksAndNothingElse(t *testing.T) {
	store, verified := approve(t)
	pinned := must(unit(store, "pinned", "file"))
	same := func(head []byte) []byte { return head }
	seen := map[manifest.Digest]string{}
	for name, change := range map[string]func(*treestore.Draft){
		"nothing":     func(*treestore.Draft) {},
		"a path":      func(tree *treestore.Draft) { tree.Folder("empty") },
		"a mode":      func(tree *treestore.Draft) { tree.Amend("a/file", 0o755, same) },
		"the content": func(tree *treestore.Draft) { tree.Amend("a/file", 0o644, bytes.ToUpper) },
		"a link":      func(tree *treestore.Draft) { tree.Symlink("link", "elsewhere") },
	} {
		describe := func(tree *treestore.Draft) error {
			tree.Link("a/file", pinned, "file")
			tree.Symlink("link", "a")
			change(tree)
			return nil
		}
		umask := syscall.Umask(0o077)
		snapshot := must(store.Compose(verified, name, describe))
		syscall.Umask(umask)
		if other, taken := seen[snapshot.Digest()]; taken {
			t.Errorf("changing %s gives the same digest as changing %s", name, other)
		}
		seen[snapshot.Digest()] = name
		if again := must(store.Compose(verified, "again", describe)); again.Digest() != snapshot.Digest() {
			t.Errorf("%s: the digest depends on more than the tree", name)
		}
		if info := must(os.Stat(snapshot.Dir() + "/a/file")); info.Mode()&fs.ModeSetuid != 0 {
			t.Error("setuid survived")
		}
	}
	if report := must(store.Check()); len(report.Damage) > 0 || report.Trees != len(seen) {
		t.Fatalf("%+v", report)
	}
}

func TestKeptUnitIsUnpackedAgainOnceItHasBeenCollected(t *testing.T) {
	store, _ := approve(t)
	store.Units.Keep = true
	first := must(unit(store, "pinned", "file"))
	if must(unit(store, "pinned", "file")) != first {
		t.Error("its index was read again")
	}
	must(store.Collect(0))
	if content, err := must(unit(store, "pinned", "file")).ReadFile("file", 100); string(content) != "pinned" {
		t.Errorf("it holds %q: %v", content, err)
	}
}

func TestUnitGivesEachReaderItsOwnBytesWithinItsLimit(t *testing.T) {
	store, _ := approve(t)
	files := must(unit(store, "pinned", "file"))
	for _, want := range []string{"pin", "pinned", "pinned", "pin"} {
		limit := map[string]int64{"pin": 3, "pinned": 100}[want]
		content := must(files.ReadFile("file", limit))
		if string(content) != want {
			t.Errorf("read %q, want %q", content, want)
		}
		clear(content)
	}
	if _, err := files.ReadFile("other", 100); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that it lacks: %v", err)
	}
}
