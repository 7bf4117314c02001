package lsp

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestURIsMoveOnlyIntoSnapshots(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	store := root + "/the store"
	for _, err := range []error{
		os.MkdirAll(store+"/@a", 0o755), os.WriteFile(store+"/@a/é#.js", nil, 0o644), os.WriteFile(root+"/key", nil, 0o644),
		os.Symlink("../key", store+"/link"),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	p := placesOf([]Folder{{store, "/app/lib"}})
	spell := strings.NewReplacer("IN", "file:///app/lib/%40a/%C3%A9%23.js", "OUT", "file://"+root+"/the%20store/@a/%C3%A9%23.js").Replace
	check := func(edit editing, given, wanted string) {
		t.Helper()
		if got, err := rewrite([]byte(spell(given)), edit); err != nil || string(got) != spell(wanted) {
			t.Errorf("%s became %s (%v)", given, got, err)
		}
	}
	check(p.forEditor, "{\"uri\":\n\"IN\",\"related\":{\"IN\":[]}}", `{"uri":"OUT","related":{"OUT":[]}}`)
	check(p.forServer, `{"params":{"processId":7,"a":{"processId":7},"uri":"OUT","text":"OUT"}}`,
		`{"params":{"processId":null,"a":{"processId":7},"uri":"file:///app/lib/@a/%C3%A9%23.js","text":"OUT"}}`)
	for _, kept := range []string{
		`"file:///app/lib/../key"`, `"file:///app/lib/%2e%2e/key"`, `"file:///app/lib/link"`, `"file:///app/library"`,
		`"file:///app/lib/missing"`, `"file://host.test/app/lib"`, `"file:%"`, `{"edit":{"changes":{"IN":[]}}}`,
		`{"documentChanges":[{"textDocument":{"uri":"IN"}}]}`, `[12345678901234567890,1.0,"\ud83d<\u0041",true,null]`,
	} {
		check(p.forEditor, kept, kept)
	}
	for _, broken := range []string{"", "{", `{"a":}`, "{}\n{}", strings.Repeat("[", 1<<20)} {
		if _, err := rewrite([]byte(broken), p.forEditor); err == nil {
			t.Errorf("%.20q passed", broken)
		}
	}
}

func TestHeadersAreBounded(t *testing.T) {
	for stream, wanted := range map[string]string{
		"Content-Length: 99999999999\r\n\r\n": "no length of up to",
		"Content-Length: -1\r\n\r\n":          "no length of up to",
		"Content-Length: 5\r\n\r\n{}":         "ends early",
		"Welcome\n":                           "stands where",
		"A: " + strings.Repeat("a", 1<<20):    "stands where",
	} {
		if _, err := newHeaded(strings.NewReader(stream), nil).read(); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("%.40q: %v", stream, err)
		}
	}
	message, err := newHeaded(strings.NewReader("content-length:2\r\nContent-Type: a\r\n\r\n{}more"), nil).read()
	if string(message) != "{}" {
		t.Errorf("got %q, %v", message, err)
	}
}

func TestEditorsProcessIsNotPassed(t *testing.T) {
	got := withoutProcess([]string{"server", "--clientProcessId", "7", "--stdio", "--clientProcessId=7"})
	if !slices.Equal(got, []string{"server", "--stdio"}) {
		t.Errorf("got %q", got)
	}
}
