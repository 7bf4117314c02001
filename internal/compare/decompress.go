package compare

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/provgate/provgate/internal/archive"
	"github.com/provgate/provgate/internal/problem"
)

// extension names the compression of r by its content.
func extension(r io.ReaderAt) string {
	switch head := string(readAt(r, 0, 6)); {
	case strings.HasPrefix(head, "\x1f\x8b"):
		return ".gz"
	case strings.HasPrefix(head, "\x28\xb5\x2f\xfd"):
		return ".zst"
	case head == "\xfd7zXZ\x00":
		return ".xz"
	}
	return ""
}

// decompress hands read the content of r. It takes a single stream: unpackers disagree on what follows one.
func decompress(r *io.SectionReader, read func(content io.Reader, header string) error) error {
	raw := bufio.NewReaderSize(io.NewSectionReader(r, 0, r.Size()), 64<<10)
	switch extension(r) {
	case ".gz":
		content, err := gzip.NewReader(raw)
		if err != nil {
			return err
		}
		content.Multistream(false)
		if err := read(content, fmt.Sprintf("gzip %x", readAt(r, 3, 7))); err != nil {
			return err
		}
		if len(content.Name) > 255 || len(content.Comment)+len(content.Extra) > maxNote {
			return errors.New("its gzip header is large enough to hide content")
		}
		return onlyPadding(raw)
	case ".zst":
		var header zstd.Header
		if err := header.Decode(readAt(r, 0, zstd.HeaderMaxSize)); err != nil {
			return err
		}
		if header.WindowSize > archive.MaxWindow || (header.SingleSegment && header.FrameContentSize > archive.MaxWindow) {
			return problem.Refuse("the zstd stream: its window is over the limit of %d MiB", archive.MaxWindow>>20).
				Hint("ask its publisher to compress it without --long")
		}
		content, err := zstd.NewReader(io.LimitReader(raw, frameEnd(r, header)), zstd.WithDecoderConcurrency(1),
			zstd.WithDecoderMaxWindow(archive.MaxWindow))
		if err != nil {
			return err
		}
		defer content.Close()
		if err := read(content, "zstd"); err != nil {
			return err
		}
		return onlyPadding(raw)
	case ".xz":
		content, err := archive.OpenXZ(r, xz.ReaderConfig{SingleStream: true})
		if err != nil {
			return err
		}
		return read(content, "xz")
	}
	return read(raw, "")
}

// frameEnd finds the end of the first zstd frame, since the decoder passes over skippable frames in silence.
func frameEnd(r *io.SectionReader, header zstd.Header) int64 {
	end := int64(header.HeaderSize)
	for last := false; !last && end < r.Size(); {
		block := le.Uint32(readAt(r, end, 4)) & 0xffffff
		size := int64(block >> 3)
		if block>>1&3 == 1 { // one repeated byte
			size = 1
		}
		end += 3 + size
		last = block&1 == 1
	}
	if header.HasCheckSum {
		end += 4
	}
	return end
}
