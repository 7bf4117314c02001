// Package testenv tells tests what this machine has.
package testenv

import (
	"encoding/csv"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Missing skips a test for want of something. In CI that is a failure, since a skip looks like a pass.
func Missing(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is missing", what)
	}
	t.Skipf("%s is missing", what)
}

// Need skips a test unless the programs are on PATH.
func Need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, program)
		}
	}
}

// Slow skips a test under -short.
func Slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// A Case is one row of a corpus: a path, and the result that is recorded for it.
type Case struct{ Name, Path, Expected string }

// Fact returns the value of name=value in the recorded result, or "".
func (c Case) Fact(name string) string {
	if match := regexp.MustCompile(`\b` + name + `=([^;\s]+)`).FindStringSubmatch(c.Expected); match != nil {
		return match[1]
	}
	return ""
}

// Corpus returns the cases of one folder of the public data in $PROVGATE_CORPUS.
// Tests that use it have the build tag "corpus"; the others cover the same ground.
func Corpus(t *testing.T, folder string) (cases []Case) {
	t.Helper()
	root := os.Getenv("PROVGATE_CORPUS")
	if root == "" {
		Missing(t, "the folder of public test data that PROVGATE_CORPUS names")
	}
	index, err := os.Open(filepath.Join(root, folder, "cases.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	defer index.Close()
	reader := csv.NewReader(index)
	reader.Comma = '\t'
	reader.LazyQuotes = true
	rows, err := reader.ReadAll()
	if err != nil || len(rows) < 2 {
		t.Fatalf("%s has no cases: %v", index.Name(), err)
	}
	for _, row := range rows[1:] {
		cases = append(cases, Case{row[0], filepath.Join(root, folder, row[0]), row[len(row)-1]})
	}
	return cases
}

// Counts compares what a parser counted with the recorded result, in which a count of zero is left out.
func (c Case) Counts(t *testing.T, counts map[string]int) {
	t.Helper()
	for name, count := range counts {
		want := 0
		for _, match := range regexp.MustCompile(`\b`+name+`=(\d+)`).FindAllStringSubmatch(c.Expected, -1) {
			n, _ := strconv.Atoi(match[1])
			want += n
		}
		if count != want {
			t.Errorf("%d %s, want %d", count, name, want)
		}
	}
}

// Lockfiles runs a subtest for each lockfile of the corpus whose path starts with one of the formats.
func Lockfiles(t *testing.T, test func(t *testing.T, c Case, data []byte), formats ...string) {
	for _, c := range Corpus(t, "lockfiles") {
		if slices.ContainsFunc(formats, func(format string) bool { return strings.HasPrefix(c.Name, format) }) {
			data, err := os.ReadFile(c.Path)
			if err != nil {
				t.Fatal(err)
			}
			t.Run(c.Name, func(t *testing.T) { test(t, c, data) })
		}
	}
}
