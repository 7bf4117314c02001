package gomod

import (
	"bytes"
	"debug/elf"
	"debug/macho"
	"debug/pe"
	"encoding/binary"
	"slices"
	"strings"
)

// An object is what the file of a program consists of. One of an unknown format has nothing.
type object struct {
	sections []section
	// buildIDs are where the linker has put the hashes of the build's inputs.
	buildIDs []span
	// signature is where it has put the hashes of the file's pages, for macOS.
	signature            span
	hasSymbols, windowed bool
}

type section struct {
	name string
	span
}

// A span is a part of a file.
type span struct{ offset, size uint64 }

// of returns nothing if the span does not lie in the content.
func (s span) of(content []byte) []byte {
	if s.offset > uint64(len(content)) || s.size > uint64(len(content))-s.offset {
		return nil
	}
	return content[s.offset : s.offset+s.size]
}

func readObject(content []byte) (o object) {
	// The readers of object files may panic on a hostile one. What they have read until then is enough to describe it.
	defer func() { _ = recover() }()
	if file, err := elf.NewFile(bytes.NewReader(content)); err == nil {
		o.readELF(file)
		return o
	}
	o.findBuildID(content)
	if file, err := macho.NewFile(bytes.NewReader(content)); err == nil {
		o.readMachO(file)
	} else if file, err := pe.NewFile(bytes.NewReader(content)); err == nil {
		o.readPE(file)
	}
	return o
}

func (o *object) readELF(file *elf.File) {
	const noteHeader = 16
	for _, s := range file.Sections {
		if s.Type != elf.SHT_NOBITS {
			o.sections = append(o.sections, section{s.Name, span{s.Offset, s.FileSize}})
		}
		if (s.Name == ".note.go.buildid" || s.Name == ".note.gnu.build-id") && s.FileSize > noteHeader {
			o.buildIDs = append(o.buildIDs, span{s.Offset + noteHeader, s.FileSize - noteHeader})
		}
		o.hasSymbols = o.hasSymbols || s.Type == elf.SHT_SYMTAB
	}
}

// findBuildID finds the one that starts the code, in every format but ELF.
func (o *object) findBuildID(content []byte) {
	const start, within = "\xff Go build ID: \"", 32 << 10
	before, rest, found := bytes.Cut(content[:min(len(content), within)], []byte(start))
	if id, _, closed := bytes.Cut(rest, []byte("\"\n \xff")); found && closed {
		o.buildIDs = append(o.buildIDs, span{uint64(len(before) + len(start)), uint64(len(id))})
	}
}

func (o *object) readMachO(file *macho.File) {
	const header, uuidCommand, signatureCommand = 32, 0x1b, 0x1d
	for _, s := range file.Sections {
		if s.Offset != 0 {
			o.sections = append(o.sections, section{s.Seg + "." + s.Name, span{uint64(s.Offset), s.Size}})
		}
	}
	offset := uint64(header)
	for _, load := range file.Loads {
		raw := load.Raw()
		switch file.ByteOrder.Uint32(raw) {
		case uuidCommand:
			o.buildIDs = append(o.buildIDs, span{offset + 8, 16})
		case signatureCommand:
			o.signature = span{uint64(file.ByteOrder.Uint32(raw[8:])), uint64(file.ByteOrder.Uint32(raw[12:]))}
		}
		offset += uint64(len(raw))
	}
	isOwn := func(s macho.Symbol) bool { return strings.HasSuffix(s.Name, "runtime.main") }
	o.hasSymbols = file.Symtab != nil && slices.ContainsFunc(file.Symtab.Syms, isOwn)
}

func (o *object) readPE(file *pe.File) {
	for _, s := range file.Sections {
		o.sections = append(o.sections, section{s.Name, span{uint64(s.Offset), uint64(s.Size)}})
	}
	o.hasSymbols = len(file.Symbols) > 0
	switch header := file.OptionalHeader.(type) {
	case *pe.OptionalHeader32:
		o.windowed = header.Subsystem == pe.IMAGE_SUBSYSTEM_WINDOWS_GUI
	case *pe.OptionalHeader64:
		o.windowed = header.Subsystem == pe.IMAGE_SUBSYSTEM_WINDOWS_GUI
	}
}

// readNames returns the functions and source files that the runtime knows for stack traces. Even a stripped program has them.
func readNames(content []byte) (functions, files []string) {
	const magic, tries = 0xfffffff1, 1000
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		start := make([]byte, 6)
		order.PutUint32(start, magic)
		rest := content
		for range tries {
			at := bytes.Index(rest, start)
			if at < 0 {
				break
			}
			if functions, files = namesIn(rest[at:], order); files != nil {
				return functions, files
			}
			rest = rest[at+1:]
		}
	}
	return nil, nil
}

// namesIn reads a table whose header has eight bytes, and then words. The fourth to seventh are the offsets of its first parts.
func namesIn(table []byte, order binary.ByteOrder) (functions, files []string) {
	const longestHeader, maxNames = 8 + 8*8, 2 << 20
	if len(table) < longestHeader || (table[7] != 4 && table[7] != 8) {
		return nil, nil
	}
	size := int(table[7])
	word := func(number int) uint64 {
		if size == 4 {
			return uint64(order.Uint32(table[8+number*size:]))
		}
		return order.Uint64(table[8+number*size:])
	}
	part := func(number int) []byte { return span{word(number), word(number+1) - word(number)}.of(table) }
	if word(3) > 2*longestHeader || len(part(3)) == 0 || len(part(5)) == 0 {
		return nil, nil
	}
	return strings.SplitN(string(part(3)), "\x00", maxNames), strings.SplitN(string(part(5)), "\x00", maxNames)
}
