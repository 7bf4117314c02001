package ecosystem

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/provgate/provgate/internal/problem"
	"github.com/provgate/provgate/internal/text"
)

// OpenProjectFile opens a regular file of a project. The project is untrusted,
// so a link out of dir, or a pipe that would block, is an error.
func OpenProjectFile(dir, name string) (*os.File, int64, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, 0, err
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", name)
	}
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// MaxDeclaring is the limit on the files that describe or configure a project, which are read where no policy is at hand.
const MaxDeclaring = 16 << 20

// ReadProjectFile reads a text file of a project, without its byte-order mark.
func ReadProjectFile(dir, name string, limit int64) ([]byte, error) {
	f, size, err := OpenProjectFile(dir, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if size > limit {
		refusal := problem.Refuse("%s: it is larger than the limit of %s for a document", name, humanize.IBytes(uint64(limit)))
		if limit == MaxDeclaring {
			return nil, refusal.Hint("make it smaller: the limit is fixed for the files that describe or configure a project")
		}
		return nil, refusal.Hint("the limits block of the policy can raise it")
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return text.TrimBOM(data), nil
}
