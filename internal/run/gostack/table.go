// Package gostack reads the stacks of a running Go program from its memory, to find the source line that sent an API request. It
// needs only the runtime's own line table (pclntab), which even a stripped binary has.
package gostack

import (
	"bytes"
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"sync"
)

// Table maps the code addresses of one executable to source lines. It is safe for concurrent use.
type Table struct {
	// These addresses are as the executable file gives them. A position-independent executable adds the same offset to each when it runs.
	entry, pclntabAddress uint64
	dataSections          []addressRange
	pclntab               []byte

	mu     sync.Mutex
	lines  *gosym.Table
	frames map[uint64]runtime.Frame
}

type addressRange struct{ start, size uint64 }

// Load reads an amd64 Go executable's line table, which maps code addresses to source lines.
func Load(path string) (*Table, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	t := &Table{entry: file.Entry, frames: map[uint64]runtime.Frame{}}
	for _, section := range file.Sections {
		switch section.Name {
		case ".noptrdata", ".go.module", ".bss":
			t.dataSections = append(t.dataSections, addressRange{section.Addr, section.Size})
		case ".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro": // an external linker merges the table into .data.rel.ro
			content, _ := section.Data() // a section that cannot be read is treated as empty
			for _, version := range []byte{0xf1, 0xf0} {
				if at := bytes.Index(content, []byte{version, 0xff, 0xff, 0xff, 0, 0, 1, wordSize}); at >= 0 && (t.pclntab == nil || section.Name != ".data.rel.ro") {
					t.pclntabAddress, t.pclntab = section.Addr+uint64(at), content[at:]
				}
			}
		}
	}
	if t.pclntab == nil {
		return nil, errors.New("it has no line table of Go 1.18 or later")
	}
	return t, nil
}

// frame returns the function, file and line of a call, given its return address as an offset into the program's code.
func (t *Table) frame(offset uint64) runtime.Frame {
	t.mu.Lock()
	defer t.mu.Unlock()
	frame, known := t.frames[offset]
	if known {
		return frame
	}
	if t.lines == nil {
		t.lines, _ = gosym.NewTable(nil, gosym.NewLineTable(t.pclntab, 0)) // NewTable fails only for a bad symbol table, and this one is nil
	}
	if file, line, function := t.lines.PCToLine(offset - 1); function != nil {
		frame = runtime.Frame{File: file, Line: line, Function: function.Name}
	}
	t.frames[offset] = frame
	return frame
}

const wordSize = 8

// readWords reads up to count 8-byte words from an address. It returns fewer if the memory cannot be read.
func readWords(memory io.ReaderAt, address uint64, count int) []uint64 {
	buffer := make([]byte, count*wordSize)
	size, _ := memory.ReadAt(buffer, int64(address)) // callers try addresses that may be invalid, and then get no words
	read := make([]uint64, size/wordSize)
	for i := range read {
		read[i] = binary.LittleEndian.Uint64(buffer[i*wordSize:])
	}
	return read
}
