package ecosystem

import (
	"os"
	"path/filepath"
	"strings"
)

// Notes that lie beside a tree's mounted folders, with one item to a line.
const (
	// MountsNote lists those folders. Only a composed tree has it.
	MountsNote = ".mounts"
	// ScratchNote has NAME=FOLDER for each variable that tells packages of a scratch folder. Traits.Redirect writes it.
	ScratchNote = ".scratch-variables"
)

// ReadLines returns the items of such a note, or nil if the tree lacks it.
func ReadLines(tree, note string) []string {
	content, _ := os.ReadFile(filepath.Join(tree, note))
	return strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })
}
