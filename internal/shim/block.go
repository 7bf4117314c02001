package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/filetree"
	"github.com/provgate/provgate/internal/text"
)

// A block's first line says what else was added for it, so that removing it needs no other record.
const (
	beginMark = "# >>> provgate shims"
	beginLine = beginMark + " v1 newline=%t created=%d >>>\n"
	endMark   = "# <<< provgate shims <<<"
)

// An editor may have given the block's lines other endings.
var blockPattern = text.Pattern(`(?s)# >>> provgate shims v1 newline=(true|false) created=(\d) >>>\r?\n.*?` + endMark + `(?:\r?\n|$)`)

// A marked is a shell's file, cut around its block.
type marked struct {
	// path has no link at its end, so that a dotfile stays a link. It is empty if there is no such file.
	path                 string
	before, block, after string
	// newline says that the file's last line had no ending. created counts the file and the folders that were made for it.
	newline bool
	created int
}

func readMarked(path string) (m marked, err error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if m.path, err = filepath.EvalSymlinks(path); err != nil {
		return m, err
	}
	data, err := os.ReadFile(m.path)
	if err != nil {
		return m, err
	}
	content := string(data)
	m.before = content
	begins := strings.Count(content, beginMark)
	if begins == 0 {
		return m, nil
	}
	at := blockPattern().FindStringSubmatchIndex(content)
	if at == nil || begins > 1 {
		return m, errors.New("its block of provgate's is damaged, doubled, or of a later version")
	}
	m.before = content[:at[0]]
	m.block = content[at[0]:at[1]]
	m.after = content[at[1]:]
	m.newline = content[at[2]:at[3]] == "true"
	m.created, err = strconv.Atoi(content[at[4]:at[5]])
	return m, err
}

// addBlock puts a block at the end of a file, or renews the one that it has. No shell takes CRLF, so the block never has it.
func addBlock(path, script string) (changed bool, err error) {
	m, err := readMarked(path)
	if err != nil {
		return false, err
	}
	if m.path == "" {
		m.path = path
		for missing := path; !filetree.Exists(missing) && m.created < 9; missing = filepath.Dir(missing) {
			m.created++
		}
	}
	if m.block == "" && m.before != "" && !strings.HasSuffix(m.before, "\n") {
		m.before += "\n"
		m.newline = true
	}
	block := fmt.Sprintf(beginLine, m.newline, m.created) + script + endMark + "\n"
	if block == m.block {
		return false, nil
	}
	return true, rewrite(m.path, m.before+block+m.after)
}

func removeBlock(path string) (changed bool, err error) {
	m, err := readMarked(path)
	if errors.Is(err, fs.ErrNotExist) { // a link that leads nowhere
		return false, nil
	}
	if err != nil || m.block == "" {
		return false, err
	}
	if m.newline && m.after == "" {
		m.before = strings.TrimSuffix(m.before, "\n")
	}
	if m.created == 0 || m.before+m.after != "" {
		return true, rewrite(m.path, m.before+m.after)
	}
	if err := os.Remove(m.path); err != nil {
		return false, err
	}
	for range m.created - 1 {
		path = filepath.Dir(path)
		_ = unix.Rmdir(path) // it stays if the shell has put something there
	}
	return true, nil
}

// rewrite keeps a file's mode, and respects it: a rename could replace a file that is read-only.
func rewrite(path, content string) error {
	if err := unix.Access(path, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return replaceFile(path, []byte(content), 0o644)
}
