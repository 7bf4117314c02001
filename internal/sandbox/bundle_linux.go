package sandbox

import (
	"encoding/json"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// gVisor puts its own /dev over the sandbox's, so the command cannot reach what runsc keeps there.
const (
	runscBundle = "/dev/runsc"
	runscState  = runscBundle + "/state"
	guestInit   = "/run/provgate/init"
)

var runscCommand = []string{
	"runsc", "--root=" + runscState, "--rootless", "--ignore-cgroups",
	"--network=host",       // which is the sandbox's: loopback and the gate
	"--file-access=shared", // the host may edit the project meanwhile
	"--overlay2=none",      // writes go to the sandbox's mounts, or fail there
	"run", "--bundle=" + runscBundle, "provgate",
}

// bundle returns the mounts that make the sandbox's own root an OCI bundle.
func bundle(stdio Stdio) ([]Mount, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	type object = map[string]any
	config, err := json.Marshal(object{
		"ociVersion": "1.0.0", "hostname": hostname, "root": object{"path": "/"},
		"process": object{
			"args": []string{guestInit}, "env": []string{pid1.GuestMarker + "=1", "GOMAXPROCS=2"}, "cwd": "/", "capabilities": object{},
			// With a terminal, gVisor makes all three streams that terminal.
			"terminal": !slices.ContainsFunc(stdio[:], func(f *os.File) bool { return !term.IsTerminal(int(f.Fd())) }),
		},
		"mounts": []object{
			// Unless it is named, gVisor covers an empty /tmp, which then would not persist.
			{"destination": "/tmp", "type": "bind", "source": "/tmp", "options": []string{"rbind"}},
			{"destination": "/dev/shm", "type": "tmpfs", "options": []string{"mode=1777"}},
		},
	})
	return []Mount{
		{Kind: File, Target: runscBundle + "/config.json", Source: string(config)},
		{Kind: Memory, Target: runscState, Writable: true},
		{Target: guestInit, Source: self},
	}, err
}
