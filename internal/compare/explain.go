package compare

import (
	"bytes"
	"cmp"
	"io"

	"github.com/provgate/provgate/internal/policy"
)

// margin keeps a date or a path whole when it lies across the edge of a chunk.
const margin = 256

// An excerpt is the part of a file around its first difference.
type excerpt struct {
	offset, length, size int64
	lines                int // before offset
	data                 []byte
	instead              io.Reader // if set, takes the place of the file in the archive
}

// Write counts the lines that are skipped.
func (x *excerpt) Write(p []byte) (int, error) {
	x.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

// explain reads both artifacts again, for the diffs and causes of changed contents.
func explain(found []finding, published, rebuilt string, limits policy.Limits) error {
	pub := map[int]*excerpt{}
	reb := map[int]*excerpt{}
	for _, f := range found {
		if p := f.published; p != nil {
			r := f.rebuilt
			offset := max(int64(common(p.chunks, r.chunks))*chunk-margin, 0)
			pub[p.index] = &excerpt{offset: offset, length: chunk + 2*margin, size: p.size, instead: p.normal}
			reb[r.index] = &excerpt{offset: offset, length: chunk + 2*margin, size: r.size, instead: r.normal}
		}
	}
	if err := fill(published, limits, pub); err != nil {
		return err
	}
	if err := fill(rebuilt, limits, reb); err != nil {
		return err
	}
	for i, f := range found {
		if f.published != nil {
			diff, cause := describe(reb[f.rebuilt.index], pub[f.published.index])
			found[i].Diff = append(f.Diff, diff...)
			found[i].Cause = cause
		}
	}
	return nil
}

func fill(name string, limits policy.Limits, wanted map[int]*excerpt) error {
	left := len(wanted)
	_, err := walk(name, limits, func(e *entry, content io.Reader) (err error) {
		if left == 0 {
			return errDone
		}
		x := wanted[e.index]
		if x == nil {
			return nil
		}
		left--
		content = cmp.Or(x.instead, content)
		if _, err = io.Copy(x, io.LimitReader(content, x.offset)); err == nil {
			x.data, err = io.ReadAll(io.LimitReader(content, x.length))
		}
		return err
	})
	return err
}

// common returns the length of the prefix that a and b share.
func common[T comparable](a, b []T) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
