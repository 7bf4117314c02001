package upstream

import (
	"io/fs"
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
