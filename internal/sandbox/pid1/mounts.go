//go:build linux

package pid1

import (
	"errors"
	"syscall"
	"unsafe"
)

const (
	mountReadOnly = 1
	mountNoSuid   = 2
	mountNoDev    = 4
)

func attributes(access string) uint64 {
	switch access {
	case Writable:
		return mountNoSuid | mountNoDev
	case Device:
		// A device still works on a read-only mount, but its owner cannot chmod it.
		return mountNoSuid | mountReadOnly
	}
	return mountNoSuid | mountNoDev | mountReadOnly
}

// makeRoot stacks an empty file system on /. Absolute paths still start beneath it, on the host.
func (s *server) makeRoot() (err error) {
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if s.root, err = newFilesystem("tmpfs", Writable, []string{"mode=755"}); err != nil {
		return err
	}
	const fromDescriptor = 0x4
	_, err = call(sysMoveMount, uintptr(s.root), uintptr(text("")), 0, uintptr(text("/")), fromDescriptor)
	return err
}

func placeSeveral(s *server, batch string) error {
	messages, err := split(batch)
	if err != nil {
		return err
	}
	for _, message := range messages {
		words, err := split(message)
		if err == nil {
			err = while("mounting "+words[1], s.place(words[0], words[1], words[2:]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) place(kind, target string, args []string) (err error) {
	var mount int
	access := args[0]
	switch kind {
	case Symlink:
		parent, name, err := s.parentOf(target)
		if err != nil {
			return err
		}
		_, err = call(syscall.SYS_SYMLINKAT, uintptr(text(args[0])), uintptr(parent), uintptr(text(name)))
		return err
	case File:
		return s.writeFile(target, args[0])
	case Bind:
		mount, err = clone(atWorkingDir, args[1], access)
	case InPlace:
		mount, err = s.cloneInside(target, access)
	case Cover:
		// Covers go by number, since one file can be covered twice: pip and go both keep logins in ~/.netrc.
		s.covers++
		hidden := "/run/covers/" + itoa(s.covers)
		if err := s.writeFile(hidden, args[0]); err != nil {
			return err
		}
		access = ReadOnly
		mount, err = s.cloneInside(hidden, access)
	case Fresh:
		mount, err = newFilesystem(args[1], access, args[2:])
	}
	if err != nil {
		return err
	}
	if access != ReadOnly && !isWritableAlready(s.writable, mount, target) {
		s.writable = append(s.writable, target)
	}
	return s.attach(mount, target)
}

// isWritableAlready reports whether a mount is a folder beneath one of those that get a Landlock rule, which then covers it too.
func isWritableAlready(writable []string, mount int, target string) bool {
	for _, dir := range writable {
		if isBeneath(target, dir) {
			var stat syscall.Stat_t
			return syscall.Fstat(mount, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFDIR
		}
	}
	return false
}

func isBeneath(path, dir string) bool {
	return len(path) > len(dir) && path[len(dir)] == '/' && path[:len(dir)] == dir
}

// clone returns a copy of the mounts at a path, mounted nowhere.
func clone(dir int, path, access string) (int, error) {
	const openTreeClone = 1
	mount, err := call(sysOpenTree, uintptr(dir), uintptr(text(path)), openTreeClone|atRecursive|atEmptyPath|syscall.O_CLOEXEC)
	if err != nil {
		return -1, err
	}
	return mount, setAttributes(mount, atRecursive, attributes(access))
}

func (s *server) cloneInside(path, access string) (int, error) {
	fd, err := s.open(path)
	if err != nil {
		return -1, err
	}
	defer syscall.Close(fd)
	return clone(fd, "", access)
}

func setAttributes(mount int, flags uintptr, set uint64) error {
	attr := [4]uint64{set}
	_, err := call(sysMountSetattr, uintptr(mount), uintptr(text("")), atEmptyPath|flags,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return err
}

func newFilesystem(kind, access string, options []string) (int, error) {
	const cloexec, setFlag, setString, create = 1, 0, 1, 6
	context, err := call(sysFsopen, uintptr(text(kind)), cloexec)
	if err != nil {
		return -1, err
	}
	defer syscall.Close(context)
	for _, option := range options {
		key, value, hasValue := cut(option, '=', false)
		if hasValue {
			_, err = call(sysFsconfig, uintptr(context), setString, uintptr(text(key)), uintptr(text(value)))
		} else {
			_, err = call(sysFsconfig, uintptr(context), setFlag, uintptr(text(key)))
		}
		if err != nil {
			return -1, err
		}
	}
	if _, err := call(sysFsconfig, uintptr(context), create); err != nil {
		return -1, err
	}
	return call(sysFsmount, uintptr(context), cloexec, uintptr(attributes(access)))
}

// attach mounts by descriptor, so that no symbolic link can redirect it. It closes mount.
func (s *server) attach(mount int, target string) error {
	defer syscall.Close(mount)
	var stat syscall.Stat_t
	if err := syscall.Fstat(mount, &stat); err != nil {
		return err
	}
	point, err := s.ensure(target, stat.Mode&syscall.S_IFMT == syscall.S_IFDIR)
	if err != nil {
		return err
	}
	defer syscall.Close(point)
	if s.parent.path == target || isBeneath(s.parent.path, target) {
		s.parent.forget()
	}
	const betweenDescriptors = 0x4 | 0x40
	_, err = call(sysMoveMount, uintptr(mount), uintptr(text("")), uintptr(point), uintptr(text("")), betweenDescriptors)
	return err
}

// open opens a path of the sandbox, refusing any symbolic link on the way.
func (s *server) open(path string) (int, error) { return openIn(s.root, "."+path) }

func openIn(dir int, path string) (int, error) {
	const noSymlinks = 0x04
	how := [3]uint64{oPath | syscall.O_CLOEXEC, 0, noSymlinks}
	return call(sysOpenat2, uintptr(dir), uintptr(text(path)), uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how))
}

// ensure is open for a folder or file that is created if it is missing.
func (s *server) ensure(path string, isFolder bool) (int, error) {
	parent, name, err := s.parentOf(path)
	if err != nil {
		return -1, err
	}
	// Most are missing, and a search that fails costs as much as making one.
	var failed error
	if isFolder {
		failed = syscall.Mkdirat(parent, name, 0o755)
	} else {
		failed = syscall.Mknodat(parent, name, syscall.S_IFREG|0o644, 0)
	}
	fd, err := openIn(parent, name)
	if errors.Is(err, syscall.ENOENT) && failed != nil {
		return -1, failed
	}
	return fd, err
}

// A folder is one of the sandbox's that is kept open while the root is built, since mounts that follow each other often share it.
type folder struct {
	path string // "" if there is none
	fd   int
}

func (f *folder) forget() {
	if f.path != "" {
		_ = syscall.Close(f.fd)
	}
	f.path = ""
}

// parentOf returns a descriptor that lasts until its next call, or the next request that gets a reply.
func (s *server) parentOf(path string) (parent int, name string, err error) {
	dir, name, _ := cut(path, '/', true)
	if dir == "" {
		return s.root, name, nil
	}
	if dir == s.parent.path {
		return s.parent.fd, name, nil
	}
	parent, err = s.open(dir)
	if errors.Is(err, syscall.ENOENT) {
		parent, err = s.ensure(dir, true)
	}
	if err == nil {
		s.parent.forget()
		s.parent = folder{dir, parent}
	}
	return parent, name, err
}

func (s *server) writeFile(path, content string) error {
	parent, name, err := s.parentOf(path)
	if err != nil {
		return err
	}
	fd, err := syscall.Openat(parent, name, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_EXCL|syscall.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	if n, err := syscall.Write(fd, []byte(content)); err != nil || n == len(content) {
		return err
	}
	return syscall.ENOSPC
}

// enter leaves the host's mounts behind.
func (s *server) enter(hostname string, landlockABI int) error {
	for _, step := range []struct {
		doing string
		do    func() error
	}{
		{"sealing the root", func() error { return setAttributes(s.root, 0, mountReadOnly) }},
		{"entering the root", func() error { return syscall.Fchdir(s.root) }},
		{"switching to the root", func() error { return syscall.PivotRoot(".", ".") }},
		{"leaving the host's mounts", func() error { return syscall.Unmount(".", syscall.MNT_DETACH) }},
		{"naming the host", func() error { return syscall.Sethostname([]byte(hostname)) }},
		{"setting up Landlock", func() error { return s.makeRuleset(landlockABI) }},
	} {
		if err := step.do(); err != nil {
			return while(step.doing, err)
		}
	}
	return nil
}
