package lsp

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A message is held whole while it is rewritten, so its sender must not choose how much memory that takes.
const (
	maxMessage = 64 << 20
	maxHeader  = 4 << 10
)

// A framing divides a pair of streams into messages. read returns io.EOF only between two.
type framing interface {
	read() ([]byte, error)
	write(message []byte) error
}

// headed is the protocol's own framing: headers that give a length, an empty line, and that many bytes.
type headed struct {
	in  *bufio.Reader
	out io.Writer
}

func newHeaded(in io.Reader, out io.Writer) headed {
	return headed{bufio.NewReaderSize(in, maxHeader), out}
}

func (h headed) read() ([]byte, error) {
	if _, err := h.in.Peek(1); err != nil {
		return nil, err
	}
	length, err := h.readHeaders()
	if err != nil {
		return nil, err
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(h.in, message); err != nil {
		return nil, errors.New("a message ends early")
	}
	return message, nil
}

func (h headed) readHeaders() (length int, err error) {
	for {
		raw, err := h.in.ReadSlice('\n')
		line := strings.TrimSpace(string(raw))
		name, value, isHeader := strings.Cut(line, ":")
		switch {
		case err == nil && line == "" && length > 0:
			return length, nil
		case err != nil || !isHeader:
			return 0, fmt.Errorf("%.80q stands where Content-Length should", line)
		case strings.EqualFold(name, "Content-Length"):
			length, err = strconv.Atoi(strings.TrimSpace(value))
			if err != nil || length <= 0 || length > maxMessage {
				return 0, fmt.Errorf("%.80q is no length of up to %d MiB", line, maxMessage>>20)
			}
		}
	}
}

func (h headed) write(message []byte) error {
	_, err := fmt.Fprintf(h.out, "Content-Length: %d\r\n\r\n%s", len(message), message)
	return err
}

// lined is the framing of Node's channel to a child: one JSON value on each line.
type lined struct {
	in  *bufio.Scanner
	out io.Writer
}

func newLined(in io.Reader, out io.Writer) lined {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessage)
	return lined{lines, out}
}

func (l lined) read() ([]byte, error) {
	if l.in.Scan() {
		return l.in.Bytes(), nil
	}
	if err := l.in.Err(); err != nil {
		return nil, err
	}
	return nil, io.EOF
}

// write relies on rewrite, which leaves no line break in a message.
func (l lined) write(message []byte) error {
	_, err := l.out.Write(append(message, '\n'))
	return err
}
