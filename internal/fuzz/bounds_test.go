// Package fuzz drives provgate's parsers and unpackers through their exported entry points.
// They share one package because an instrumented build is slow. `make fuzz` runs them all.
package fuzz

import (
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"github.com/provgate/provgate/internal/archive"
)

// The allowance covers fixed buffers. All that is allocated counts, freed or not, so that quadratic copying shows too.
const allowance, perByte = 48 << 20, 2000

// However short a zstd frame is, it may ask for the largest window, on each of a comparison's four passes.
const zstdMagic, windows = "\x28\xb5\x2f\xfd", 4 * archive.MaxWindow

// TestMain hides the user's configuration, and the programs that a reader might start.
func TestMain(m *testing.M) {
	temporary := os.TempDir()
	os.Clearenv()
	os.Setenv("TMPDIR", temporary)
	os.Setenv("HOME", os.DevNull)
	os.Setenv("PATH", os.DevNull)
	os.Exit(m.Run())
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// bounded fails if what runs until its result is called hangs, or allocates out of proportion to size.
func bounded(t *testing.T, size int) (done func()) {
	watchdog := time.AfterFunc(time.Minute, func() { panic(t.Name() + " hangs") })
	before := allocated()
	return func() {
		watchdog.Stop()
		if used := allocated() - before; used > allowance+perByte*uint64(size) {
			t.Errorf("%d bytes of input took %d MiB", size, used>>20)
		}
	}
}

func write(t testing.TB, dir, name, content string) string {
	file := filepath.Join(dir, name)
	os.MkdirAll(filepath.Dir(file), 0o700)
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// fuzzText requires that each seed is accepted: one that is not would leave the parser's inside unvisited.
func fuzzText(f *testing.F, read func(t testing.TB, input string) error, seeds ...string) {
	for _, seed := range seeds {
		if err := read(f, seed); err != nil {
			f.Fatalf("the seed %.200q: %v", seed, err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		size := len(input)
		if strings.Contains(input, zstdMagic) {
			size += windows / perByte
		}
		defer bounded(t, size)()
		read(t, input)
	})
}
