package admit

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// FuzzParcel takes the files that travel with a stranger's proposal.
func FuzzParcel(f *testing.F) {
	f.Add(`{"name": "app", "dir": "web", "files": {"web/package.json": "e30=", "web/empty/": null}}`)
	f.Add(`{"name": "app", "dir": ".", "files": {"a/.GIT/config": "e30=", "../b": ""}}`)
	f.Fuzz(func(t *testing.T, encoded string) {
		var carried parcel
		if json.Unmarshal([]byte(encoded), &carried) != nil {
			return
		}
		dir := t.TempDir()
		_ = carried.write(dir + "/carried") // a refusal must leave nothing outside either
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
			inside := name == "." || name == "carried" || strings.HasPrefix(name+"/", "carried/"+carried.Name+"/")
			if !inside || strings.Contains(strings.ToLower(name)+"/", "/.git/") {
				t.Errorf("it wrote %q", name)
			}
			return err
		})
		if err != nil {
			t.Skip("a path is too long to look at")
		}
	})
}
