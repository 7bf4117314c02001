package lsp

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// An editing returns what to send in place of one name or plain value, or nil to keep it. The decoder has just read it.
type editing func(value jsontext.Value, at *jsontext.Decoder) jsontext.Value

// rewrite copies one JSON value without its white space. What it keeps, it keeps byte for byte: half a surrogate pair
// is common in a document that is being typed.
func rewrite(message []byte, edit editing) ([]byte, error) {
	lenient := jsontext.AllowInvalidUTF8(true)
	repeated := jsontext.AllowDuplicateNames(true)
	var rewritten bytes.Buffer
	in := jsontext.NewDecoder(bytes.NewBuffer(message), lenient, repeated)
	out := jsontext.NewEncoder(&rewritten, lenient, repeated, jsontext.PreserveRawStrings(true))
	for first := true; first || in.StackDepth() > 0; first = false {
		if err := copyToken(in, out, edit); err != nil {
			return nil, err
		}
	}
	if len(bytes.TrimSpace(message[in.InputOffset():])) > 0 {
		return nil, errors.New("a message holds more than one value")
	}
	return bytes.TrimSpace(rewritten.Bytes()), nil
}

func copyToken(in *jsontext.Decoder, out *jsontext.Encoder, edit editing) error {
	if kind := in.PeekKind(); kind != '"' && kind != '0' {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		return out.WriteToken(token)
	}
	value, err := in.ReadValue()
	if err != nil {
		return err
	}
	if edited := edit(value, in); edited != nil {
		value = edited
	}
	return out.WriteValue(value)
}

// forServer takes the editor's process out of initialize, and names the store's files as the sandbox has them.
func (p places) forServer(value jsontext.Value, at *jsontext.Decoder) jsontext.Value {
	if value.Kind() == '0' && at.StackDepth() == 2 && at.StackPointer() == "/params/processId" {
		return jsontext.Value("null")
	}
	return moveURI(value, at, p.inside)
}

// forEditor names the mounted files as the store has them. It leaves those of an edit alone, lest the editor write to the store.
func (p places) forEditor(value jsontext.Value, at *jsontext.Decoder) jsontext.Value {
	moved := moveURI(value, at, p.outside)
	if moved == nil {
		return nil
	}
	for member := range at.StackPointer().Tokens() {
		if member == "changes" || member == "documentChanges" {
			return nil
		}
	}
	return moved
}

// moveURI goes by a string's form and not by its place, since each server adds messages of its own. A document's text is never one.
func moveURI(value jsontext.Value, at *jsontext.Decoder, move func(path string) string) jsontext.Value {
	if !bytes.HasPrefix(value, []byte(`"file:`)) {
		return nil
	}
	if member := at.StackPointer().LastToken(); member == "text" || strings.HasSuffix(member, "Text") {
		return nil
	}
	uri, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return nil
	}
	moved := movePath(string(uri), move)
	if moved == "" {
		return nil
	}
	quoted, _ := jsontext.AppendQuote(nil, moved) // it is percent-encoded
	return quoted
}
