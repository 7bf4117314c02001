package project

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/stamp"
)

// A listing is what matters of one folder. It is kept between runs, so that a folder that has not changed costs one stat.
type listing struct {
	stamp string
	// folders names the subfolders, and marks the entries that isMark accepts. Both are joined with slashes.
	folders, marks string
	// ignored is git's word on the folder while the .gitignore files above it have the stamps in rules.
	ignored bool
	rules   string
	// entered says that a survey has looked into its subfolders, and so every later one does.
	entered bool
}

func (l listing) has(mark string) bool { return slices.Contains(names(l.marks), mark) }

func names(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(joined, "/")
}

// list returns a folder's listing, which is the known one if that still holds.
func list(dir string, known listing, now time.Time) (listing, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return listing{}, err
	}
	current := stamp.Of(&stat)
	if current == known.stamp {
		return known, nil
	}
	entries, err := os.ReadDir(dir)
	var folders, marks []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, entry.Name())
		}
		if isMark(entry.Name()) {
			marks = append(marks, entry.Name())
		}
	}
	l := known
	l.stamp = ""
	l.folders = strings.Join(folders, "/")
	l.marks = strings.Join(marks, "/")
	if err == nil && stamp.Settled(&stat, now) {
		l.stamp = current
	}
	return l, err
}

// listings are those of a project's folders, by path.
type listings map[string]listing

func readListings(note string) listings {
	const width = 7
	fields := readNote(note)
	all := make(listings, len(fields)/width)
	for ; len(fields) >= width; fields = fields[width:] {
		all[fields[0]] = listing{
			stamp: fields[1], folders: fields[2], marks: fields[3], ignored: fields[4] == "true", rules: fields[5], entered: fields[6] == "true",
		}
	}
	return all
}

// write saves the listings if they differ from those that were read.
func (all listings) write(note string, read listings) {
	if maps.Equal(all, read) {
		return
	}
	var fields []string
	for dir, l := range all {
		fields = append(fields, dir, l.stamp, l.folders, l.marks, strconv.FormatBool(l.ignored), l.rules, strconv.FormatBool(l.entered))
	}
	writeNote(note, fields)
}
