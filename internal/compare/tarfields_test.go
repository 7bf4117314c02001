package compare

import (
	"archive/tar"
	"fmt"
	"strings"
	"testing"
)

// patched overwrites some of an archive's first header, and spells the checksum that it then has.
func patched(archive string, at int, with, checksumFormat string, signed bool) string {
	raw := []byte(archive)
	copy(raw[at:], with)
	copy(raw[148:], "        ")
	sum := 0
	for _, b := range raw[:block] {
		sum += int(b)
		if signed && b > 127 {
			sum -= 256
		}
	}
	copy(raw[148:], fmt.Sprintf(checksumFormat, sum))
	return string(raw)
}

// Go reads the same files in each of these as in the rebuilt archive.
func TestHeadersThatOtherUnpackersReadDifferently(t *testing.T) {
	const usual = "%06o\x00 "
	a := member{name: "p/a", body: "one\n"}
	plain := tarOf(a)
	set := func(at int, with string) string { return patched(plain, at, with, usual, false) }
	name := "p/" + strings.Repeat("n", 200)
	long := tarOf(member{name: name})
	noMagic := patched(long, 257, strings.Repeat("\x00", 8), usual, false)
	// extended puts a header of a kind, with its content, before an archive.
	extended := func(kind, content, archive string) string {
		header := patched(tarOf(member{name: "p/x", body: content}), 156, kind, usual, false)
		return header[:2*block] + archive
	}
	sdist := func(owner string) string {
		return patched(tarOf(member{name: "p/PKG-INFO"}), 265, owner, usual, false)
	}
	for what, c := range map[string]struct{ published, rebuilt, says string }{
		"a signed checksum":          {patched(plain, 265, "\xff", usual, true), plain, "checksum"},
		"a checksum with no end":     {patched(plain, 0, "", "%08o", false), plain, "checksum"},
		"a NUL before the size":      {set(124, "\x00"), plain, "its size"},
		"a NUL before the mode":      {set(100, "\x00"), plain, "its mode"},
		"more of the name":           {set(4, "\nx"), plain, "its name"},
		"more of the prefix":         {set(346, "\nx"), plain, "its name"},
		"more of the link":           {set(158, "\nx"), plain, "a link"},
		"a huge owner":               {set(108, "\x80\x7f\x00\x00\x00\x00\x00\x00"), plain, "a number"},
		"a time that is no number":   {set(476, "\x81"), plain, "a number"},
		"a folder with a link":       {tarOf(member{name: "p/", kind: tar.TypeDir, link: "x"}, a), plain, "a link"},
		"an extension with no magic": {plain[:2*block] + noMagic, plain[:2*block] + long, "for a file"},
		"an extension with a link":   {patched(long, 157, "x", usual, false), long, "a link"},
		"an extension with no name":  {patched(long, 0, strings.Repeat("\x00", 100), usual, false), long, "its name"},
		"a length with a zero":       {extended("x", "0213 path="+name+"\n", tarOf(member{name: "p/b"})), long, "its extended header"},
		"an empty path":              {extended("x", "8 path=\n", plain), plain, "its extended header"},
		"a size with a sign":         {extended("x", "11 size=+4\n", plain), plain, "its extended header"},
		"more of a long name":        {extended("L", name+"\x00\nx", tarOf(member{name: "p/b"})), long, "its name"},
		"an sdist that is a zip":     {sdist("PK\x05\x06"), sdist("ann"), "read as a zip"},

		"honest: spaces in numbers": {patched(plain, 100, "   644 \x00", "%06o \x00", false), plain, ""},
		"honest: a large owner":     {set(108, "\x80\x00\x00\x00\x7f\x00\x00\x00"), plain, ""},
		"honest: node-tar's times":  {set(476, "13727410000\x0013727410000\x00"), plain, ""},
		"honest: a long name":       {extended("L", name+"\x00", tarOf(member{name: name[:100]})), long, ""},
		"honest: a zip inside":      {tarOf(member{name: "a", body: zipOf(a), time: 9}), tarOf(member{name: "a", body: zipOf(a)}), ""},
	} {
		got, err := compared(t.TempDir(), c.published, c.rebuilt)
		if err != nil || (got.Verdict == Equivalent) != (c.says == "") || !strings.Contains(fmt.Sprint(got.Differences), c.says) {
			t.Errorf("%s: %v, %v", what, got, err)
		}
	}
}
