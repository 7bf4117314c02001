package job

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/provgate/provgate/internal/gate"
	"github.com/provgate/provgate/internal/policy"
	"github.com/provgate/provgate/internal/sandbox"
)

const (
	// A command that ends before the first look pays nothing.
	portsInterval = 200 * time.Millisecond
	// The kernel picks ports from here on, for servers that no person means to visit.
	firstEphemeralPort = 32768
)

// followPorts opens the granted ports on the host's loopback as servers inside take them, until stop is called.
func followPorts(j *job) (stop func()) {
	if !j.FollowsPorts {
		return func() {}
	}
	ports := gate.NewPorts(j.gate, j.Box.Dial)
	ungranted := func(port uint16) bool { return !j.Profile.Grants(policy.Listen, strconv.Itoa(int(port))) }
	told := map[uint16]bool{}
	look := func() {
		listening, err := sandbox.LoopbackPorts(j.Box)
		if err != nil {
			return // the sandbox is ending
		}
		for port, err := range ports.Set(slices.DeleteFunc(listening, ungranted)) {
			if port < firstEphemeralPort && !told[port] {
				told[port] = true
				j.session.UI.Notice("%v", err)
			}
		}
	}
	done := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(portsInterval):
				look()
			}
		}
	})
	return func() {
		close(done)
		following.Wait()
	}
}
