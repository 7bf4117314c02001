package run

import (
	"os"
	"os/exec"
	"reflect"
	"syscall"

	"github.com/provgate/provgate/internal/policy"
)

// isPlain reports whether a run asks for nothing that a sandbox around it would lack.
func (o Options) isPlain() bool {
	return len(o.Args) > 0 && reflect.DeepEqual(o, Options{Args: o.Args, Approve: o.Approve, Profile: policy.DefaultProfile})
}

// becomeCommand is provgate run inside a sandbox, as in a project's script. The command is confined already, and its
// packages are asked for outside.
func becomeCommand(args []string) error {
	program, err := exec.LookPath(args[0])
	if err != nil {
		return err
	}
	return syscall.Exec(program, args, os.Environ())
}
