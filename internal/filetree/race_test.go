package filetree

import (
	"io/fs"
	"os"
	"testing"
)

func TestCopyTakesNoFileThatReplacesTheJudgedOne(t *testing.T) {
	for _, secret := range []string{"../secret", "secret"} {
		top := t.TempDir()
		os.Mkdir(top+"/src", 0o755)
		for _, name := range []string{"secret", "src/secret", "src/bait"} {
			os.WriteFile(top+"/"+name, []byte(name), 0o644)
		}
		dst := t.TempDir()
		err := Copy(dst, top+"/src", func(name string, _ fs.DirEntry) bool {
			if name == "bait" {
				os.Remove(top + "/src/bait")
				os.Symlink(secret, top+"/src/bait")
			}
			return name == "secret"
		})
		if copied, _ := os.ReadFile(dst + "/bait"); err == nil || len(copied) > 0 {
			t.Errorf("%s: copied %q, with the error %v", secret, copied, err)
		}
	}
}
