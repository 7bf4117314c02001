package treestore

import (
	"cmp"
	"errors"
	"hash"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A folder is new, and is being filled. It makes as few system calls as it can, since it makes them for many thousands of files.
type folder struct {
	*os.File
	fd int
	// masked are the bits of a mode that a new entry may lose to the umask, and so must be given afterwards.
	masked fs.FileMode
}

const folderMode = 0o755

// makeFolder creates one, and sees by its mode what the umask takes away.
func makeFolder(dir string) (*folder, error) {
	if err := os.Mkdir(dir, folderMode); err != nil {
		return nil, err
	}
	f, err := openFolder(dir)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil {
		f.masked = fs.ModePerm &^ info.Mode()
		err = f.Chmod(folderMode)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func openFolder(dir string) (*folder, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	return &folder{File: f, fd: int(f.Fd()), masked: fs.ModePerm}, nil
}

func (f *folder) failed(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: filepath.Join(f.Name(), name), Err: err}
}

func (f *folder) mkdir(name string) error {
	err := unix.Mkdirat(f.fd, name, folderMode)
	if err == nil && folderMode&f.masked != 0 {
		err = unix.Fchmodat(f.fd, name, folderMode, 0)
	}
	return f.failed("mkdir", name, err)
}

// create writes a new file with exactly the given mode. Its bytes go to sum too, unless that is nil.
func (f *folder) create(name string, mode fs.FileMode, content io.Reader, sum hash.Hash) error {
	fd, err := unix.Openat(f.fd, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, uint32(mode))
	if err != nil {
		return f.failed("create", name, err)
	}
	err = copyHashed(newFile{f, name, fd}, content, sum)
	if err == nil && mode&f.masked != 0 {
		err = f.failed("chmod", name, unix.Fchmod(fd, uint32(mode)))
	}
	return cmp.Or(err, f.failed("close", name, unix.Close(fd)))
}

// A newFile does without os.File, which costs system calls and a finalizer.
type newFile struct {
	in   *folder
	name string
	fd   int
}

func (f newFile) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		n, err := unix.Write(f.fd, p[written:])
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil || n == 0:
			return written, f.in.failed("write", f.name, cmp.Or(err, io.ErrShortWrite))
		default:
			written += n
		}
	}
	return written, nil
}

// openFile is os.Open without its attempt to use the poller, which takes five more system calls.
func openFile(name string) (*os.File, error) {
	for {
		fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			return os.NewFile(uintptr(fd), name), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

// readFile is os.ReadFile for a file of the store, whose size never changes.
func readFile(name string) ([]byte, error) { return readUpTo(name, math.MaxInt64) }

func readUpTo(name string, limit int64) ([]byte, error) {
	f, err := openFile(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	content := make([]byte, min(info.Size(), limit))
	_, err = io.ReadFull(f, content)
	return content, err
}
