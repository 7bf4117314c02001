package sandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"

	"github.com/provgate/provgate/internal/memfile"
	"github.com/provgate/provgate/internal/problem"
)

const runscCure = "install gVisor's runsc on PATH; on Debian and Ubuntu: sudo apt install runsc"

// OpenRunsc copies the runsc on PATH into sealed memory and hashes the copy, so what runs is what was hashed.
func OpenRunsc() (*Runsc, error) {
	path, err := exec.LookPath("runsc")
	if err != nil {
		return nil, problem.Fail("runsc is not on PATH").Hint(runscCure)
	}
	r := &Runsc{Path: path}
	if err := r.load(); err != nil {
		r.Close()
		return nil, problem.Fail("reading %s: %w", path, err).Hint(runscCure)
	}
	return r, nil
}

func (r *Runsc) load() error {
	original, err := os.Open(r.Path)
	if err != nil {
		return err
	}
	defer original.Close()
	if r.sealed, err = memfile.Program("runsc", original); err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, io.NewSectionReader(r.sealed, 0, math.MaxInt64))
	r.Digest = fmt.Sprintf("sha256:%x", hash.Sum(nil))
	return err
}

// DiagnoseRunsc starts a real gVisor, unless admit refuses the binary.
func DiagnoseRunsc(admit func(*Runsc) error) Finding {
	f := Finding{Feature: "runsc"}
	r, err := OpenRunsc()
	if err == nil {
		defer r.Close()
		if err = admit(r); err == nil {
			tmp := Mount{Kind: Memory, Target: "/tmp", Writable: true}
			err = rehearse(Spec{Mounts: []Mount{tmp}, User: Self(), Runsc: r}, nil)
		}
	}
	if f.OK = err == nil; f.OK {
		f.Detail = r.Path + ", " + r.Digest
		return f
	}
	f.Detail = "--runtime runsc cannot be used: " + err.Error()
	f.Cure = "run a command with --runtime runsc to see what runsc itself says"
	if hints := problem.Hints(err); len(hints) > 0 && !errors.Is(err, errRunsc) {
		f.Cure = hints[0]
	}
	return f
}
