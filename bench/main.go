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
	rows = slices.Concat(rows, registry.rows(), scaleRows(dir))
	for _, name := range only {
		if !slices.Contains(serverRows, name) && !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return fmt.Errorf("there is no row %q", name)
		}
	}
	fmt.Println("| Work | With | Median | Fastest | Against the first | Peak memory |\n|---|---|--:|--:|--:|--:|")
	results := map[string][]result{}
	for _, r := range rows {
		if len(only) > 0 && !slices.Contains(only, r.name) {
			continue
		}
		if results[r.name], err = r.measure(); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	for _, name := range serverRows {
		if len(only) > 0 && !slices.Contains(only, name) {
			continue
		}
		if results[name], err = measureServers(name, filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	printTargets(results)
	return nil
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
