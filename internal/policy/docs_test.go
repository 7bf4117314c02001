package policy

import (
	"os"
	"regexp"
	"strconv"
	"testing"
)

func TestExamplesInTheManualParse(t *testing.T) {
	page, _ := os.ReadFile("../../docs/policy.md")
	examples := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for _, example := range examples {
		// The files that they name do not exist.
		text := regexp.MustCompile(`ca = file\(.*?\)`).ReplaceAllString(string(example[1]), "")
		mustParse(t, regexp.MustCompile(`file\(.*?\)`).ReplaceAllString(text, strconv.Quote("{}")))
	}
}
