package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestUTF8ReadsEachWayOfSaving(t *testing.T) {
	for _, saved := range []string{"aé", "\ufeffaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9", "a\x00\xe9\x00", "\x00a\x00\xe9\x00"} {
		if read := string(UTF8([]byte(saved))); read != "aé" {
			t.Errorf("%q reads %q", saved, read)
		}
	}
}

func TestShortKeepsBothEnds(t *testing.T) {
	short := Short("line 12: " + strings.Repeat("é", 100_000) + " is wrong")
	if len(short) > 2100 || !utf8.ValidString(short) || !strings.HasPrefix(short, "line 12: ") || !strings.HasSuffix(short, " is wrong") {
		t.Errorf("%.3000s", short)
	}
}
