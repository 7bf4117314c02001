package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// mostLinks is how many symbolic links a path may lead through.
const mostLinks = 8

// CommitLimits bound what one commit may hold.
type CommitLimits struct {
	// Entries and Bytes are for all its files, and Read for each one that is read.
	Entries, Bytes, Read int64
}

// CommitFiles is the fs.FS of one commit. It follows no link out of it, and must be closed.
type CommitFiles struct {
	entries map[string]*commitEntry
	limit   int64

	mu      sync.Mutex
	reader  *exec.Cmd
	asks    io.WriteCloser
	answers *bufio.Reader
}

// A commitEntry is a file, a link or a folder. A submodule is an empty folder.
type commitEntry struct {
	name, id string
	mode     fs.FileMode
	size     int64
	children []fs.DirEntry
}

func (e *commitEntry) Name() string       { return e.name }
func (e *commitEntry) Size() int64        { return e.size }
func (e *commitEntry) Mode() fs.FileMode  { return e.mode }
func (e *commitEntry) ModTime() time.Time { return time.Time{} }
func (e *commitEntry) IsDir() bool        { return e.mode.IsDir() }
func (e *commitEntry) Sys() any           { return nil }

// Files lists a commit. A few small trees can stand for billions of files, so the listing is given up at the limits.
func (c *Clone) Files(ctx context.Context, commit string, limits CommitLimits) (*CommitFiles, error) {
	files := &CommitFiles{entries: map[string]*commitEntry{".": {name: ".", mode: fs.ModeDir}}, limit: limits.Read}
	git := c.local()
	err := git.listTree(ctx, commit, func(listing io.Reader) error { return files.list(listing, limits) })
	if err != nil {
		return nil, err
	}
	files.reader = git.command(ctx, "cat-file", "--batch")
	answers, outErr := files.reader.StdoutPipe()
	files.answers = bufio.NewReader(answers)
	files.asks, err = files.reader.StdinPipe()
	return files, errors.Join(outErr, err, files.reader.Start())
}

func (f *CommitFiles) list(listing io.Reader, limits CommitLimits) error {
	modes := map[string]fs.FileMode{fileMode: 0o644, programMode: 0o755, symlinkMode: fs.ModeSymlink}
	var total int64
	return eachRecord(listing, func(record treeRecord) error {
		name := record.name
		parent := f.entries[path.Dir(name)]
		if !fs.ValidPath(name) || f.entries[name] != nil || parent == nil || !parent.IsDir() {
			return fmt.Errorf("no folder could hold its file %q", name)
		}
		entry := &commitEntry{name: path.Base(name), mode: fs.ModeDir, id: record.id, size: record.size}
		if record.kind == "blob" {
			entry.mode = modes[record.mode]
		}
		f.entries[name] = entry
		parent.children = append(parent.children, fs.FileInfoToDirEntry(entry))
		if total += entry.size + int64(len(name)); total > limits.Bytes {
			return tooLarge("the commit", limits.Bytes)
		}
		if int64(len(f.entries)) > limits.Entries {
			return fmt.Errorf("it has more than %d files, which is the limit", limits.Entries)
		}
		return nil
	})
}

// Close ends the git that reads the files.
func (f *CommitFiles) Close() {
	_ = f.asks.Close()
	_ = f.reader.Wait() // each answer has been checked
}

// find returns the entry that a path leads to.
func (f *CommitFiles) find(name string, links int) (*commitEntry, error) {
	if !fs.ValidPath(name) || links > mostLinks {
		return nil, fs.ErrNotExist
	}
	parts := strings.Split(name, "/")
	for i := range parts {
		entry := f.entries[path.Join(parts[:i+1]...)]
		if entry == nil {
			return nil, fs.ErrNotExist
		}
		if entry.mode == fs.ModeSymlink {
			target, err := f.content(entry)
			if err != nil || path.IsAbs(string(target)) {
				return nil, fs.ErrNotExist
			}
			return f.find(path.Join(slices.Concat(parts[:i], []string{string(target)}, parts[i+1:])...), links+1)
		}
	}
	return f.entries[name], nil
}

func (f *CommitFiles) content(entry *commitEntry) ([]byte, error) {
	if entry.IsDir() {
		return nil, fs.ErrInvalid
	}
	if entry.size > f.limit {
		return nil, tooLarge(entry.name, f.limit)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := fmt.Fprintln(f.asks, entry.id); err != nil {
		return nil, err
	}
	if header, _ := f.answers.ReadString('\n'); header != fmt.Sprintf("%s blob %d\n", entry.id, entry.size) {
		return nil, fmt.Errorf("the repository lacks the content of %s", entry.name)
	}
	content := make([]byte, entry.size+1) // a line end follows it
	_, err := io.ReadFull(f.answers, content)
	return content[:entry.size], err
}

// Open implements fs.FS.
func (f *CommitFiles) Open(name string) (fs.File, error) {
	entry, err := f.find(name, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	load := sync.OnceValues(func() (io.Reader, error) {
		content, err := f.content(entry)
		return bytes.NewReader(content), err
	})
	return &commitFile{entry: entry, unlisted: entry.children, load: load}, nil
}

// A commitFile is an open file or folder. Its content is fetched when it is first read.
type commitFile struct {
	entry    *commitEntry
	unlisted []fs.DirEntry
	load     func() (io.Reader, error)
}

func (f *commitFile) Stat() (fs.FileInfo, error) { return f.entry, nil }
func (*commitFile) Close() error                 { return nil }

func (f *commitFile) Read(p []byte) (int, error) {
	content, err := f.load()
	if err != nil {
		return 0, err
	}
	return content.Read(p)
}

func (f *commitFile) ReadDir(n int) ([]fs.DirEntry, error) {
	switch {
	case !f.entry.IsDir():
		return nil, fs.ErrInvalid
	case n <= 0:
		n = len(f.unlisted)
	case len(f.unlisted) == 0:
		return nil, io.EOF
	}
	listed := slices.Clone(f.unlisted[:min(n, len(f.unlisted))])
	f.unlisted = f.unlisted[len(listed):]
	return listed, nil
}
