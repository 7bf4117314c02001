package project

import (
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/provgate/provgate/internal/durable"
	"github.com/provgate/provgate/internal/stamp"
)

// stamps joins those of several files, which may be missing, and reports whether all had settled by a moment.
func stamps(files []string, moment time.Time) (joined string, allSettled bool) {
	allSettled = true
	for _, file := range files {
		var stat unix.Stat_t
		if unix.Stat(file, &stat) == nil {
			joined += stamp.Of(&stat)
			allSettled = allSettled && stamp.Settled(&stat, moment)
		}
		joined += ","
	}
	return joined, allSettled
}

// writeNote saves a shortcut for the next run. No field may hold a zero byte.
func writeNote(file string, fields []string) {
	body := strings.Join(fields, "\x00")
	durable.Remember(file, []byte(checksum(body)+"\x00"+body))
}

// readNote returns nothing for a note that a crash or a concurrent run has torn.
func readNote(file string) []string {
	data, _ := os.ReadFile(file)
	sum, body, _ := strings.Cut(string(data), "\x00")
	if sum != checksum(body) {
		return nil
	}
	return strings.Split(body, "\x00")
}

func checksum(body string) string {
	return fmt.Sprintf("%x", crc32.ChecksumIEEE([]byte(body)))
}
