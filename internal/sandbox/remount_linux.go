package sandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/provgate/provgate/internal/sandbox/pid1"
)

// AddMounts binds host folders into a sandbox that is running, over whatever is at their targets. Parents must come first.
//
// Its first process has left the host's mounts behind, and must not keep a way back. So a second sandbox, which never
// starts a command, takes hold of each folder and passes it on.
func (s *Sandbox) AddMounts(mounts []Mount) error {
	donor := New(s.stdio)
	defer donor.Close()
	<-donor.spawned
	if donor.spawnErr != nil {
		return donor.spawnErr
	}
	for _, m := range mounts {
		fd, err := donor.request(pid1.Detach, m.Source, m.access())
		if err == nil {
			detached := os.NewFile(uintptr(fd), m.Source)
			_, err = s.give(detached, nil, pid1.Attach, m.Target)
			err = errors.Join(err, detached.Close())
		}
		if err != nil {
			return fmt.Errorf("mounting %s: %w", m.Target, err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added = slices.Concat(s.added, mounts)
	return nil
}

// mountsOf returns those of the Spec and those that were added.
func mountsOf(s *Sandbox) []Mount {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Concat(s.spec.Mounts, s.added)
}
