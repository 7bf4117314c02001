package memfile

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Data returns a file with that content. Its offset is at the end, and its name only shows in /proc.
func Data(name string, content io.Reader) (*os.File, error) { return create(name, 0, content) }

// Program is like Data, for a file that is to be executed.
func Program(name string, content io.Reader) (*os.File, error) {
	return create(name, unix.MFD_EXEC, content)
}

func create(name string, mode int, content io.Reader) (*os.File, error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(name, flags|mode)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 6.3 there is no mode, and every one of these files can be executed.
		fd, err = unix.MemfdCreate(name, flags)
	}
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), name)
	if _, err = io.Copy(file, content); err == nil {
		const immutable = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, immutable)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
