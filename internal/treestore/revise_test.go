package treestore_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/treestore"
	"github.com/provgate/provgate/manifest"
)

// A series composes trees that are large enough to be made from each other.
type series struct {
	store    *treestore.Store
	verified *manifest.Verified
	unit     *treestore.Unit
}

func newSeries(t *testing.T) series {
	store, verified := approve(t)
	return series{store, verified, must(unit(store, "pinned", "file"))}
}

// compose gives each number a tree of its own, in which the same few paths are files, folders or links at random.
func (s series) compose(number int) *treestore.Snapshot {
	return must(s.store.Compose(s.verified, strconv.Itoa(number), func(tree *treestore.Draft) error {
		tree.Follow("checkout")
		for i := range 520 {
			tree.Link(fmt.Sprintf("same/%d/%d", i%3, i), s.unit, "file")
		}
		tree.Link(fmt.Sprintf("only-%d/file", number), s.unit, "file")
		tree.Write("record", 0o644, []byte("always the same"))
		random := rand.New(rand.NewPCG(uint64(number), 0))
		for _, name := range []string{"a", "a-b", "a.b", "a0", "same/x", "same/0/x", "z"} {
			switch random.IntN(6) {
			case 0:
				tree.Link(name, s.unit, "file")
			case 1:
				tree.Link(name+"/deep/file", s.unit, "file")
			case 2:
				tree.Symlink(name, strconv.Itoa(random.IntN(2)))
			case 3:
				tree.Write(name, 0o666, []byte(strconv.Itoa(random.IntN(2))))
			case 4:
				tree.Link(name, s.unit, "file")
				tree.Amend(name, 0o755, func(head []byte) []byte { return head })
			}
		}
		return nil
	}))
}

func (s series) has(number int) bool {
	snapshot, err := s.store.Find(s.verified, strconv.Itoa(number))
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	return must(snapshot, err).Close() == nil
}

func (s series) isWhole(t *testing.T, trees int) {
	t.Helper()
	if report := must(s.store.Check()); len(report.Damage) > 0 || report.Trees != trees {
		t.Fatalf("%+v, want %d whole trees", report, trees)
	}
}

func TestSuccessorIsMadeOfTheLastSnapshotAndMatchesItsName(t *testing.T) {
	s := newSeries(t)
	defer syscall.Umask(syscall.Umask(0o027))
	var folder fs.FileInfo
	longAgo := time.Now().Add(-time.Hour)
	for number := range 12 {
		snapshot := s.compose(number)
		if number == 0 {
			folder = must(os.Stat(snapshot.Dir() + "/same"))
		} else if !os.SameFile(folder, must(os.Stat(snapshot.Dir()+"/same"))) || s.has(number-1) {
			t.Fatalf("tree %d was built anew", number)
		} else if must(os.Stat(snapshot.Dir() + "/record")).ModTime().Before(must(os.Stat(snapshot.Dir())).ModTime()) {
			t.Fatalf("tree %d has a written file that is older than its folders", number)
		}
		if err := os.Chtimes(snapshot.Dir()+"/record", longAgo, longAgo); err != nil {
			t.Fatal(err)
		}
		snapshot.Close()
		if left := must(os.ReadDir(filepath.Join(snapshot.Dir(), "../../../tmp"))); len(left) > 0 {
			t.Fatalf("tree %d has left %v behind", number, left)
		}
		s.isWhole(t, 1)
	}
}

func TestSnapshotThatMayBeInUseIsNotMadeIntoItsSuccessor(t *testing.T) {
	s := newSeries(t)
	defer s.compose(0).Close()
	lent := s.compose(1)
	if err := errors.Join(lent.Lend(), lent.Close(), s.compose(2).Close()); err != nil {
		t.Fatal(err)
	}
	if !s.has(0) || !s.has(1) {
		t.Fatalf("the open one is there: %v; the lent one: %v", s.has(0), s.has(1))
	}
	s.isWhole(t, 3)
}

func TestSnapshotThatIsWantedBackDoesNotTakeItsSuccessor(t *testing.T) {
	s := newSeries(t)
	for _, number := range []int{0, 1, 0} {
		s.compose(number).Close()
	}
	if !s.has(0) || !s.has(1) {
		t.Fatal("two trees keep taking each other's place")
	}
}

func TestSuccessorIsBuiltAnewIfTheLastIsNotWhatItsIndexSays(t *testing.T) {
	for name, damage := range map[string]func(root string) error{
		"a stray file": func(root string) error { return os.WriteFile(root+"/only-0/stray", nil, 0o644) },
		"an index that leaves out a folder": func(root string) error {
			index := filepath.Dir(root) + "/index"
			listed := regexp.MustCompile("[^\x00]* only-0[^\x00]*\x00").ReplaceAll(must(os.ReadFile(index)), nil)
			return os.WriteFile(index, listed, 0o600)
		},
	} {
		s := newSeries(t)
		first := s.compose(0)
		if err := errors.Join(damage(first.Dir()), first.Close()); err != nil {
			t.Fatal(err)
		}
		second := s.compose(1)
		if _, err := s.store.Rehash(second, func(what string) { t.Errorf("after %s: %s", name, what) }); err == nil {
			second.Close()
		}
	}
}

func TestOpenSnapshotsStayWholeWhileOthersComposeTheSameSeries(t *testing.T) {
	s := newSeries(t)
	var composers sync.WaitGroup
	for worker := range 3 {
		composers.Go(func() {
			for round := range 4 {
				snapshot := s.compose(round*2 + worker%2)
				if _, err := s.store.Rehash(snapshot, func(what string) { t.Error(what) }); err == nil {
					snapshot.Close()
				}
			}
		})
	}
	composers.Wait()
}

func TestBlobIsHashedAgainUnlessItWasJustWritten(t *testing.T) {
	dir := t.TempDir()
	store := must(treestore.Open(dir))
	digest := must(store.Put(strings.NewReader("pinned"), manifest.Sum([]byte("pinned"))))
	if err := os.WriteFile(dir+"/blobs/sha256-"+digest.Hex(), []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := store.Unpack(digest, "test", func(*io.SectionReader, func(string, fs.FileMode, io.Reader) error) error { return nil })
	if !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a damaged blob was unpacked: %v", err)
	}
}

// An earlier release gave a snapshot's path out without marking it.
func TestSnapshotThatWasThereBeforeItsSeriesIsNotMadeIntoASuccessor(t *testing.T) {
	s := newSeries(t)
	describe := func(tree *treestore.Draft) {
		for i := range 520 {
			tree.Link(fmt.Sprintf("same/%d/%d", i%3, i), s.unit, "file")
		}
	}
	earlier := must(s.store.Compose(s.verified, "earlier", func(tree *treestore.Draft) error {
		describe(tree)
		return nil
	}))
	again := must(s.store.Compose(s.verified, "again", func(tree *treestore.Draft) error {
		tree.Follow("checkout")
		describe(tree)
		return nil
	}))
	if err := errors.Join(earlier.Close(), again.Close(), s.compose(1).Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(earlier.Dir()); err != nil {
		t.Fatal(err)
	}
}

func TestRevisingTouchesNoFileThatOtherSnapshotsShare(t *testing.T) {
	s := newSeries(t)
	shared := s.compose(0)
	defer shared.Close()
	file := shared.Dir() + "/same/0/0"
	longAgo := time.Now().Add(-time.Hour).Truncate(time.Second)
	if err := errors.Join(os.Chtimes(file, longAgo, longAgo), s.compose(1).Close()); err != nil {
		t.Fatal(err)
	}
	_, mode := s.unit.Indexed("file")
	successor := must(s.store.Compose(s.verified, "written", func(tree *treestore.Draft) error {
		tree.Follow("checkout")
		for i := range 520 {
			tree.Link(fmt.Sprintf("same/%d/%d", i%3, i), s.unit, "file")
		}
		tree.Write("same/0/0", mode, must(os.ReadFile(file)))
		return nil
	}))
	defer successor.Close()
	if s.has(1) {
		t.Fatal("the last tree was not taken for revising")
	}
	if changed := must(os.Stat(file)).ModTime(); !changed.Equal(longAgo) {
		t.Errorf("a file of a snapshot in use was changed at %v", changed)
	}
	if !must(os.Stat(successor.Dir() + "/same/0/0")).ModTime().After(longAgo) {
		t.Error("the written file is older than its folders")
	}
	s.isWhole(t, 2)
}
