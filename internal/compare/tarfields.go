package compare

import (
	"archive/tar"
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/provgate/provgate/internal/text"
)

// plainOctal leaves out a leading NUL, which Go skips and others take for the end of the number.
var plainOctal = text.Pattern(`^ *[0-7]+[ \x00]*$`)

// oddHeader tells why another unpacker could pass over a header that Go reads, or read other values in it.
// One that skips a header loses the file, and then takes the file's content for headers.
func oddHeader(header []byte) string {
	name := header[:100]
	link := header[157:257]
	isLink := strings.Contains("12", string(header[156:157]))
	var prefix []byte
	numbers := [][]byte{header[108:116], header[116:124], header[136:148], header[329:337], header[337:345]}
	if string(header[257:263]) == "ustar\x00" {
		prefix = header[345:500]
		// After a short prefix, node-tar keeps two more times.
		if header[475] == 0 {
			prefix = header[345:476]
			numbers = append(numbers, header[476:488], header[488:500])
		}
	}
	// With this mark, Go cuts a long prefix short.
	isStar := string(header[508:512]) == "tar\x00"
	switch {
	case !hasPlainChecksum(header):
		return "unpackers would disagree on its checksum"
	case !plainOctal().Match(header[100:108]):
		return "unpackers would disagree on its mode"
	case header[124] != 0x80 && !plainOctal().Match(header[124:136]):
		return "unpackers would disagree on its size"
	case name[0] == 0, continuesAfterEnd(name), continuesAfterEnd(prefix), isStar && header[475] != 0:
		return "unpackers would disagree on its name"
	case continuesAfterEnd(link), !isLink && link[0] != 0:
		return "unpackers would disagree on whether it is a link, or to what"
	}
	for _, number := range numbers {
		if !fitsEverywhere(number) {
			return "its header has a number that some unpackers cannot read"
		}
	}
	return ""
}

// hasPlainChecksum takes only the sum of unsigned bytes, and only if it ends within its field.
func hasPlainChecksum(header []byte) bool {
	field := header[148:156]
	sum := int64(len(field) * ' ')
	for i, b := range header[:block] {
		if i < 148 || i >= 156 {
			sum += int64(b)
		}
	}
	return plainOctal().Match(field) && field[7] < '0' && octal(field) == sum
}

// continuesAfterEnd finds text after a NUL. node-tar takes it for more of the name, from its first line end on.
func continuesAfterEnd(field []byte) bool {
	return bytes.IndexByte(bytes.TrimRight(field, "\x00"), 0) >= 0
}

// fitsEverywhere reports whether a number is text, or is binary and small enough for JavaScript.
func fitsEverywhere(field []byte) bool {
	high := field[1 : len(field)-6]
	switch field[0] {
	case 0x80:
		return bytes.Count(high, []byte{0}) == len(high)
	case 0xff:
		return bytes.Count(high, []byte{0xff}) == len(high)
	}
	return field[0] < 0x80
}

// oddExtension is oddHeader for a long name or a PAX header, whose content Go has already found valid.
func oddExtension(header, content []byte) string {
	if string(header[257:262]) != "ustar" {
		return "some unpackers would take its extended header for a file"
	}
	if header[156] != tar.TypeXHeader && continuesAfterEnd(content) {
		return "unpackers would disagree on its name"
	}
	if header[156] == tar.TypeXHeader && !plainRecords(string(content)) {
		return "unpackers would disagree on its extended header"
	}
	return oddHeader(header)
}

// plainRecords refuses a length with a sign or a leading zero, and an empty name or size. Go alone overlooks those.
func plainRecords(records string) bool {
	for records != "" {
		digits, _, _ := strings.Cut(records, " ")
		length, err := strconv.Atoi(digits)
		if err != nil || strconv.Itoa(length) != digits || length <= len(digits) || length > len(records) {
			return false
		}
		key, value, _ := strings.Cut(records[len(digits)+1:length], "=")
		value = strings.TrimSuffix(value, "\n")
		if (key == "path" || key == "linkpath") && value == "" || key == "size" && (value == "" || strings.Trim(value, "0123456789") != "") {
			return false
		}
		records = records[length:]
	}
	return true
}

// endsLikeZip looks for a zip's end record where Python does.
func endsLikeZip(r *io.SectionReader) bool {
	const searched = 22 + 1<<16
	return bytes.Contains(readAt(r, max(r.Size()-searched, 0), searched), []byte("PK\x05\x06"))
}
