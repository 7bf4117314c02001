package lsp

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// A Folder is one of a snapshot's. The editor finds it at Source, and the server at Target.
type Folder struct{ Source, Target string }

// places are the folders, each before those that it is mounted in.
type places []Folder

func placesOf(folders []Folder) (p places) {
	for _, folder := range folders {
		// Some editors follow links before they name a file.
		if source, err := filepath.EvalSymlinks(folder.Source); err == nil {
			p = append(p, Folder{source, folder.Target})
		}
	}
	slices.SortStableFunc(p, func(a, b Folder) int { return len(b.Target) - len(a.Target) })
	return p
}

// inside returns where the server finds a file of the store, or "" for any other.
func (p places) inside(path string) string {
	for _, folder := range p {
		if rest, found := under(path, folder.Source); found {
			return folder.Target + rest
		}
	}
	return ""
}

// outside returns where the editor finds a mounted file, or "" if no snapshot holds it. A link that leads out of one is not held.
func (p places) outside(path string) string {
	for _, folder := range p {
		rest, found := under(path, folder.Target)
		if !found {
			continue
		}
		resolved, err := filepath.EvalSymlinks(folder.Source + rest)
		if _, held := under(resolved, folder.Source); err == nil && held {
			return folder.Source + rest
		}
	}
	return ""
}

func under(path, dir string) (rest string, found bool) {
	rest, found = strings.CutPrefix(path, dir)
	return rest, found && (rest == "" || rest[0] == '/')
}

// movePath returns a file URI with its path moved, or "" if it stays. Paths are compared decoded, since each program encodes its own way.
func movePath(uri string, move func(path string) string) string {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Host != "" {
		return ""
	}
	parsed.Path = move(filepath.Clean(parsed.Path))
	if parsed.Path == "" {
		return ""
	}
	parsed.RawPath = ""
	return parsed.String()
}
