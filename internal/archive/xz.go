package archive

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/ulikunitz/xz"
	"github.com/ulikunitz/xz/lzma"

	"github.com/provgate/provgate/internal/problem"
)

const (
	// MaxWindow bounds what a decompressor holds: twice the dictionary of xz -9, and the window of zstd --ultra -22.
	MaxWindow = 128 << 20
	// Each block gets a new dictionary, so many tiny blocks would cost time out of proportion.
	dictionaryPerByte = 8 << 10
	maxBlockHeader    = 1024
)

// OpenXZ decompresses r, unless it declares a dictionary that is too large: the decoder allocates whatever is declared.
func OpenXZ(r *io.SectionReader, config xz.ReaderConfig) (io.Reader, error) {
	if err := checkDictionaries(io.NewSectionReader(r, 0, r.Size())); err != nil {
		return nil, err
	}
	config.DictCap = lzma.MinDictCap // the least that it allocates
	return config.NewReader(bufio.NewReaderSize(io.NewSectionReader(r, 0, r.Size()), 64<<10))
}

// checkDictionaries looks for a block's header at every offset, so it cannot disagree with the decoder on where blocks start.
func checkDictionaries(r *io.SectionReader) error {
	left := 8*MaxWindow + dictionaryPerByte*r.Size()
	for buffered := bufio.NewReaderSize(r, 64<<10); ; {
		window, err := buffered.Peek(buffered.Size())
		starts := len(window)
		if err == nil {
			starts -= maxBlockHeader
		} else if err != io.EOF {
			return err
		}
		for at := range starts {
			size := declaredDictionary(window[at:])
			if left -= size; size > MaxWindow || left < 0 {
				return problem.Refuse("the xz stream: its dictionaries are over the limit of %d MiB each, or too many for its size",
					MaxWindow>>20).Hint("ask its publisher to compress it with one of xz's presets")
			}
		}
		if err != nil {
			return nil //nolint:nilerr // it is the end
		}
		_, _ = buffered.Discard(starts) // they are buffered
	}
}

// declaredDictionary is 0 unless data starts with a block's header that has LZMA2 as its only filter. The decoder takes no other.
func declaredDictionary(data []byte) int64 {
	const lzma2, sizeFlags = 0x21, 0xc0
	end := 4 * int(data[0])
	if end == 0 || len(data) < end+4 || data[1]&^sizeFlags != 0 {
		return 0
	}
	var filter uint64
	rest := data[2:end]
	for range 1 + data[1]>>7 + data[1]>>6&1 { // the filter follows the sizes
		var n int
		if filter, n = binary.Uvarint(rest); n <= 0 {
			return 0
		}
		rest = rest[n:]
	}
	if filter != lzma2 || len(rest) < 2 || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return 0
	}
	size, _ := lzma.DecodeDictCap(rest[1]) // the decoder reports one that is wrong
	return size
}
