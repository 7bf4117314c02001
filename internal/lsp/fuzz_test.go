package lsp

import (
	"bytes"
	"fmt"
	"testing"
)

// FuzzServersOutput takes what a confined language server sends to the editor.
func FuzzServersOutput(f *testing.F) {
	p := placesOf([]Folder{{f.TempDir(), "/app/lib"}})
	const message = `{"id": 1, "result": [{"uri": "file:///app/lib", "text": "\ud83d"}], "changes": {"file:///app/lib": []}}`
	f.Add(fmt.Appendf(nil, "Content-Length: %d\r\n\r\n%s", len(message), message))
	f.Add([]byte(message + "\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, from := range []framing{newHeaded(bytes.NewReader(stream), nil), newLined(bytes.NewReader(stream), nil)} {
			message, err := from.read()
			if err != nil {
				continue
			}
			once, err := rewrite(message, p.forEditor)
			if err != nil {
				continue
			}
			twice, err := rewrite(once, p.forEditor)
			if err != nil || !bytes.Equal(once, twice) || bytes.ContainsAny(once, "\r\n") {
				t.Fatalf("%q became %q, and then %q: %v", message, once, twice, err)
			}
		}
	})
}
