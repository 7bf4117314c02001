package memfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/iotest"
)

func TestContentIsWholeAndCannotChange(t *testing.T) {
	for kind, create := range map[string]func(string, io.Reader) (*os.File, error){"data": Data, "program": Program} {
		t.Run(kind, func(t *testing.T) {
			file, err := create(kind, strings.NewReader("checked"))
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			_, overwritten := file.WriteAt([]byte("x"), 0)
			for change, err := range map[string]error{"written": overwritten, "cut": file.Truncate(1), "grown": file.Truncate(100)} {
				if !errors.Is(err, fs.ErrPermission) {
					t.Errorf("it can be %s: %v", change, err)
				}
			}
			if got, err := io.ReadAll(io.NewSectionReader(file, 0, 100)); string(got) != "checked" {
				t.Errorf("it holds %q: %v", got, err)
			}
			if _, err := create(kind, iotest.ErrReader(io.ErrUnexpectedEOF)); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("content that was cut short gave %v", err)
			}
		})
	}
}
