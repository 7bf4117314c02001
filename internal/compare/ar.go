package compare

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const arMagic = "!<arch>\n"

func (w *walker) ar(r *io.SectionReader) error {
	at := int64(len(arMagic))
	for position := 1; at < r.Size(); position++ {
		header := string(readAt(r, at, 60))
		size, err := strconv.ParseInt(strings.TrimSpace(header[48:58]), 10, 64)
		if err != nil || header[58:] != "`\n" || size < 0 || at+60+size > r.Size() {
			return errors.New("a member is cut short, or data follows the last one")
		}
		e := &entry{
			name: strings.TrimSuffix(strings.TrimRight(header[:16], " "), "/"), kind: file,
			time: header[16:28], owner: header[28:40], mode: octal([]byte(header[40:48])) & 0o7777,
			// dpkg and linkers go by position.
			attributes: []string{fmt.Sprint("position ", position)},
		}
		if escapes(e.name) {
			w.flaw(e.name, badName)
		}
		if err := w.arMember(e, io.NewSectionReader(r, at+60, size)); err != nil {
			return err
		}
		at += 60 + size + size%2
	}
	return nil
}

// arMember opens an inner tar only if its name tells its compression, since dpkg goes by the name.
func (w *walker) arMember(e *entry, content *io.SectionReader) error {
	name, agrees := strings.CutSuffix(e.name, extension(content))
	if !agrees || !strings.HasSuffix(name, ".tar") || !holdsTar(content) {
		return w.emit(e, content.Size(), w.budget.Meter(content))
	}
	e.name = name
	e.kind = innerArchive
	if err := w.emit(e, 0, strings.NewReader("")); err != nil {
		return err
	}
	err := w.tar(content, name+"/")
	if errors.Is(err, errTrailing) {
		w.flaw(name, err.Error())
		return nil
	}
	return err
}
