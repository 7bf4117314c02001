// Package huge gives the heap huge pages. Many systems do so only when asked, and Go never asks. A command that fills
// tens of megabytes and ends otherwise spends a sixth of its time on page faults.
package huge

import (
	"runtime"
	"sync"
)

const room = 96 << 20

// Reserve starts to set room aside for the heap to grow into. Only what is then used takes memory.
var Reserve = sync.OnceFunc(func() {
	go func() {
		advise(make([]byte, room))
		runtime.GC() // the advice stays with the addresses, which this frees for others
	}()
})
