package decode

import (
	"bytes"
	"slices"
)

// JSONC returns JSON with spaces in place of its comments and trailing commas, so that every value keeps its line.
// It leaves other mistakes to whoever decodes the result.
func JSONC(data []byte) ([]byte, error) {
	data = slices.Clone(data)
	depth := 0
	previous := byte('[') // the last byte that was no space and no comment
	comma := -1           // where that byte is, if it is a comma after a value
	for i := 0; i < len(data); i++ {
		c := data[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '/':
			if n := blankComment(data[i:]); n > 0 {
				i += n - 1
				continue
			}
		case '"':
			i = endOfString(data, i)
		case '[', '{':
			depth++
			if depth > MaxNesting {
				return nil, TooDeep()
			}
		case ']', '}':
			depth--
			if comma >= 0 {
				data[comma] = ' '
			}
		}
		comma = -1
		if c == ',' && previous != '[' && previous != '{' {
			comma = i
		}
		previous = c
	}
	return data, nil
}

// blankComment overwrites the comment that data starts with, if any, and returns its length.
func blankComment(data []byte) (length int) {
	switch {
	case bytes.HasPrefix(data, []byte("//")):
		line, _, _ := bytes.Cut(data, []byte("\n"))
		length = len(line)
	case bytes.HasPrefix(data, []byte("/*")):
		inside, _, closed := bytes.Cut(data[2:], []byte("*/"))
		if !closed {
			return len(data) // it stays, as the mistake that it is
		}
		length = len(inside) + len("/**/")
	}
	for i, c := range data[:length] {
		if c != '\n' {
			data[i] = ' '
		}
	}
	return length
}

// endOfString returns where the string that opens at start closes.
func endOfString(data []byte, start int) int {
	i := start + 1
	for ; i < len(data) && data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i
}
