package run

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/runlog"
)

// Files, and folders of files, that the host's shell, editor, agent or CI runs without being asked.
var executedByHost = []string{
	".envrc", "mise.toml", ".mise.toml", ".vscode", ".idea/runConfigurations", ".devcontainer", ".husky", ".pre-commit-config.yaml",
	"lefthook.yml", ".github/workflows", ".github/actions", ".gitlab-ci.yml", ".circleci", ".mcp.json", ".claude", ".cursor", ".npmrc",
}

type fileState struct {
	inode   uint64
	changed unix.Timespec // unlike the modification time, it cannot be set back
}

func (j *job) hostExecutables() map[string]fileState {
	const most = 1000
	states := map[string]fileState{}
	if j.grantless() {
		return states
	}
	project := os.DirFS(j.Project.Root)
	note := func(name string) bool {
		var stat unix.Stat_t
		if unix.Lstat(filepath.Join(j.Project.Root, name), &stat) != nil {
			return false
		}
		isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
		if !isDir {
			states[name] = fileState{stat.Ino, stat.Ctim}
		}
		return isDir
	}
	for _, top := range executedByHost {
		if !note(top) {
			continue
		}
		seen := 0
		_ = fs.WalkDir(project, top, func(name string, _ fs.DirEntry, _ error) error {
			if note(name); seen >= most {
				return fs.SkipAll
			}
			seen++
			return nil
		})
	}
	// An existing .git is read-only, but a new one would bring its own hooks.
	if exists(filepath.Join(j.Project.Root, ".git")) {
		states[".git"] = fileState{}
	}
	return states
}

func (j *job) noteChanges(before map[string]fileState) {
	after := j.hostExecutables()
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if was, existed := before[name]; !existed || was != after[name] {
			j.log.Note(runlog.Change, nil, name, nil)
		}
	}
}
