package text

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf16"
)

// UTF8 returns a text file as UTF-8 with no byte-order mark. PowerShell saves what is redirected to a file as UTF-16.
func UTF8(data []byte) []byte {
	var order binary.ByteOrder
	// Without a mark, the first character tells: it is ASCII in every file that provgate reads.
	switch zero := bytes.IndexByte(data[:min(len(data), 2)], 0); {
	case zero == 0 || bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	case zero == 1 || bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	default:
		return TrimBOM(data)
	}
	units := make([]uint16, 0, len(data)/2)
	for pair := range slices.Chunk(data[:len(data)&^1], 2) {
		units = append(units, order.Uint16(pair))
	}
	return TrimBOM([]byte(string(utf16.Decode(units))))
}
