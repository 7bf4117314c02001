package gitfolder

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// This file tells a full disk from a damaged folder, which is put aside for good. git reports both with the same status.

func isFullDisk(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// blamed adds the full disk with which git's last words end, if they do. Its earlier lines may quote what a run wrote.
func blamed(err error, said string) error {
	for _, ending := range []string{": No space left on device", ". Out of diskspace"} {
		if strings.HasSuffix(said, ending) {
			return fmt.Errorf("%w (%w)", err, syscall.ENOSPC)
		}
	}
	return err
}

// orFullDisk adds that to a failure if the folder's disk or the repository's has no room now. git does not always say so.
func (f *folder) orFullDisk(err error) error {
	if err == nil || isFullDisk(err) || errors.Is(err, errUnfinished) || errors.Is(err, errUnmerged) {
		return err
	}
	for _, dir := range []string{f.dir, f.host.Own} {
		if failure := tryWriting(dir); isFullDisk(failure) {
			return fmt.Errorf("%w (%w)", err, failure)
		}
	}
	return err
}

func tryWriting(dir string) error {
	file, err := os.CreateTemp(dir, "provgate-room-")
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, 64<<10))
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
