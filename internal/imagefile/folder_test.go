package imagefile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAFolderChecksTheDefaultsThatComposeOverrides(t *testing.T) {
	dir := t.TempDir()
	for name, content := range (files{
		"compose.yaml": "services: {app: {build: {context: ., args: {BASE: good, TOOL: tool, TAG: one}}}}\n",
		"Dockerfile":   "ARG BASE=evil TOOL TAG=\nFROM $TOOL AS first\nFROM lib:$TAG\nFROM $BASE\nCOPY --from=first / /\n",
	}) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	uses, problems := ReadFolder(dir, 1<<20)
	same := func(use Use, want string) bool { return use.Reference == want }
	if len(problems) > 0 || !slices.EqualFunc(uses, []string{"tool", "lib:one", "good", "evil"}, same) {
		t.Error(uses, problems)
	}
}
