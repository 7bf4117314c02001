//go:build linux

// Command bench measures provgate beside its peers, and prints two Markdown
// tables: what it measured, and how that stands against each target.
// Name rows as arguments to run only those. It needs the registries,
// and runs from the repository's root after make build.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/provgate/provgate/internal/durable"
)

func main() {
	dir, err := os.MkdirTemp("", "provgate-bench-")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(dir, os.Args[1:]), durable.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func run(dir string, only []string) error {
	rows, err := setUp(dir)
	if err != nil {
		return err
	}
	registry, err := newImageRegistry(dir)
	if err != nil {
		return err
	}
	defer registry.stop()
	var all []measurement
	for _, r := range slices.Concat(rows, registry.rows(), scaleRows(dir)) {
		all = append(all, measurement{r.name, r.measure})
	}
	for _, name := range serverRows {
		all = append(all, measurement{name, func() ([]result, error) { return measureServers(name, filepath.Join(dir, name)) }})
	}
	all = append(all, measurement{"growth", func() ([]result, error) { return nil, measureGrowth(dir) }})
	for _, name := range only {
		if !slices.ContainsFunc(all, func(m measurement) bool { return m.row == name }) {
			return fmt.Errorf("there is no row %q", name)
		}
	}
	return measureAll(slices.DeleteFunc(all, func(m measurement) bool { return len(only) > 0 && !slices.Contains(only, m.row) }))
}

// A measurement prints the lines of one row.
type measurement struct {
	row  string
	take func() ([]result, error)
}

// measureAll goes on after a row that fails, since the others have taken minutes.
func measureAll(all []measurement) (failures error) {
	fmt.Println("| Work | With | Median | Fastest | Against the first | Peak memory |\n|---|---|--:|--:|--:|--:|")
	results := map[string][]result{}
	for _, m := range all {
		var err error
		if results[m.row], err = m.take(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", m.row, err))
		}
	}
	printTargets(results)
	return failures
}

func prependPath(dirs ...string) error {
	for i := range dirs {
		var err error
		if dirs[i], err = filepath.Abs(dirs[i]); err != nil {
			return err
		}
	}
	return os.Setenv("PATH", strings.Join(append(dirs, os.Getenv("PATH")), ":"))
}
