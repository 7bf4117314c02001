package ecosystem

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"

	"github.com/provgate/provgate/internal/decode"
)

// Lenient is how tools read the JSON that strangers wrote: the last duplicate wins, and bad UTF-8 passes.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// CheckText names the usual reasons why a file that a tool wrote cannot be read.
func CheckText(data []byte) error {
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the file is empty")
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) ||
		bytes.IndexByte(data[:min(len(data), 2)], 0) >= 0:
		return errors.New("it is saved as UTF-16, not as UTF-8")
	case bytes.HasPrefix(data, []byte("<<<<<<< ")) || bytes.Contains(data, []byte("\n<<<<<<< ")):
		return errors.New("it has an unresolved merge conflict")
	}
	return nil
}

// ExplainJSON names the line of a JSON error, and the usual causes.
func ExplainJSON(data []byte, err error) error {
	var syntax *jsontext.SyntacticError
	var semantic *json.SemanticError
	switch cause := CheckText(data); {
	case cause != nil:
		return cause
	case errors.As(err, &syntax) && decode.IsTooDeep(syntax.Err):
		return decode.TooDeep()
	case errors.As(err, &syntax):
		line := 1 + bytes.Count(data[:min(int(syntax.ByteOffset), len(data))], []byte("\n"))
		return fmt.Errorf("line %d is not valid JSON: %w", line, syntax.Err)
	case errors.As(err, &semantic):
		return fmt.Errorf("the value at %q has the wrong type", semantic.JSONPointer)
	}
	return err
}

// DecodeTOML names the line of an error, and the usual causes.
func DecodeTOML(data []byte, into any) error {
	err := decode.TOML(data, into)
	if err == nil {
		return nil
	}
	if cause := CheckText(data); cause != nil {
		return cause
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("line %d is not valid: %s", line, strings.TrimPrefix(syntax.Error(), "toml: "))
	}
	return err
}

// ReadVariables reads lines of NAME=VALUE or NAME='VALUE'.
func ReadVariables(data []byte) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), "="); found {
			variables[name] = strings.Trim(value, "'")
		}
	}
	return variables
}
