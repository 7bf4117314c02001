package filetree

import (
	"fmt"
	"strings"
)

// The limits on what paths from outside may make provgate create. A path costs each folder on it, and each of those is a path too.
const (
	// MaxPath is Linux's own limit, which counts a closing NUL.
	MaxPath = 4096
	// MaxDepth is the most folders in a path.
	MaxDepth = 256
	// MaxFolders is the most that the paths of one tree may imply.
	MaxFolders = 1_000_000
)

// CheckPath returns an error for a path with slashes that is too long or too deep.
func CheckPath(name string) error {
	switch {
	case strings.Count(name, "/") > MaxDepth:
		return fmt.Errorf("the path %.60q… is more than %d folders deep, which is the limit", name, MaxDepth)
	case len(name) >= MaxPath:
		return fmt.Errorf("the path %.60q… is longer than Linux allows", name)
	}
	return nil
}

// Folders is the set of those that some paths lie in.
type Folders map[string]struct{}

// Add takes a path that CheckPath has passed. It returns how many folders are new, and the length of all their paths.
func (f Folders) Add(name string) (count, length int) {
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name, '/') {
		name = name[:end]
		if _, known := f[name]; known {
			break
		}
		f[name] = struct{}{}
		count++
		length += end
	}
	return count, length
}
