package gostack

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
)

// Offsets of fields in the structs of Go's runtime and standard library, in 8-byte words. A test checks them against the
// toolchain.
const (
	// moduleText is the offset of runtime.moduledata's field "text", which holds the address of the program's code.
	moduleText = 22
	// Offsets in runtime.g, a goroutine's descriptor. The saved frame pointer is at gBP from Go 1.25, and at gOldBP before.
	gStackEnd, gSP, gSelf, gBP, gOldBP, gWords = 1, 7, 9, 12, 13, 14
	// The offsets of Method and URL in http.Request, and the size of url.URL.
	requestMethod, requestURL, urlWords = 0, 2, 18

	maxStackWords, maxSenders = 8 << 10, 64
	// How far from the top of a goroutine's stack to look for net/http's roundTrip, in frames and in words. A goroutine that is waiting for
	// an HTTP response always has it within that distance.
	transportFrames, transportWords = 5, 512
)

// Process reads the goroutine stacks of one running Go program. It is not safe for concurrent use.
type Process struct {
	table  *Table
	memory io.ReaderAt
	// textStart is the address of the program's code. allgsAddress is that of runtime.allgs, the list of all goroutines.
	textStart, allgsAddress uint64
	// nonSenders holds the goroutines that were last seen waiting for something other than an HTTP response, each with its stack
	// pointer at that time. While that pointer stays the same, the goroutine need not be examined again.
	nonSenders map[uint64]uint64
	// senders are the goroutines that have sent a request before. They are searched first, since a controller's few workers send
	// nearly all requests.
	senders []uint64
}

// Attach prepares to read the goroutine stacks of a process, by finding the Go runtime's data in its memory. The process must be running
// the executable that t was read from.
func (t *Table) Attach(pid int, memory io.ReaderAt) (*Process, error) {
	const atEntry = 9
	file, err := os.Open(fmt.Sprintf("/proc/%d/auxv", pid))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var shift uint64
	for pair := range slices.Chunk(readWords(file, 0, 128), 2) {
		if len(pair) == 2 && pair[0] == atEntry {
			shift = pair[1] - t.entry
		}
	}
	p := &Process{table: t, memory: memory, nonSenders: map[uint64]uint64{}}
	for _, section := range t.dataSections {
		data := readWords(memory, section.start+shift, int(section.size/wordSize))
		for i := 0; i+2 < len(data); i++ {
			// Recognise the struct runtime.moduledata by its first field, which holds the address of the line table (pclntab).
			if p.textStart == 0 && data[i] == t.pclntabAddress+shift && i+moduleText < len(data) {
				p.textStart = data[i+moduleText]
			}
			if p.allgsAddress == 0 && p.isAllgsHeader(data[i], data[i+1], data[i+2]) {
				p.allgsAddress = section.start + shift + uint64(i*wordSize)
			}
		}
	}
	if p.textStart == 0 || p.allgsAddress == 0 {
		return nil, errors.New("its runtime has an unknown layout")
	}
	return p, nil
}

// isAllgsHeader reports whether three words are the slice header of runtime.allgs, the list of all goroutines. It
// can tell because each runtime.g holds a pointer to itself.
func (p *Process) isAllgsHeader(address, length, capacity uint64) bool {
	const checked = 3 // every Go program has more goroutines than this
	if address < 1<<16 || length < checked || length > capacity || capacity > 1<<24 {
		return false
	}
	first := readWords(p.memory, address, checked)
	return len(first) == checked && !slices.ContainsFunc(first, func(address uint64) bool {
		g := readWords(p.memory, address, gWords)
		return len(g) < gWords || g[gSelf] != address
	})
}

// stack is the top of a waiting goroutine's stack.
type stack struct {
	sp, bp uint64
	words  []uint64
}

// Sender returns the stack of the goroutine that waits for the answer to an HTTP/1
// request, innermost frame first, or nil if there is no such goroutine to be found.
func (p *Process) Sender(method, path string) []runtime.Frame {
	if frames := p.findSender(p.senders, false, method, path); frames != nil {
		return frames
	}
	list := readWords(p.memory, p.allgsAddress, 2)
	if len(list) < 2 {
		return nil
	}
	all := readWords(p.memory, list[0], int(min(list[1], 1<<20)))
	if frames := p.findSender(all, true, method, path); frames != nil {
		return frames
	}
	return p.findSender(all, false, method, path)
}

// findSender searches the given goroutines for the one that sent an HTTP request, and returns its stack or nil. If skipRuledOut is set, it
// skips goroutines that were not waiting for a response at the last search and still have the same stack pointer.
func (p *Process) findSender(goroutines []uint64, skipRuledOut bool, method, path string) []runtime.Frame {
	for _, address := range goroutines {
		g := readWords(p.memory, address, gWords)
		if len(g) < gWords || g[gSP] == 0 || g[gSP] >= g[gStackEnd] || skipRuledOut && p.nonSenders[address] == g[gSP] {
			continue
		}
		s := stack{sp: g[gSP], bp: g[gBP], words: readWords(p.memory, g[gSP], int(min((g[gStackEnd]-g[gSP])/wordSize, transportWords)))}
		if s.bp < s.sp || s.bp >= g[gStackEnd] {
			s.bp = g[gOldBP]
		}
		if !slices.ContainsFunc(p.unwind(s, transportFrames), func(f runtime.Frame) bool { return strings.HasSuffix(f.Function, "(*persistConn).roundTrip") }) {
			p.nonSenders[address] = s.sp
			continue
		}
		delete(p.nonSenders, address)
		if p.holdsRequest(s, method, path) {
			others := slices.DeleteFunc(p.senders, func(other uint64) bool { return other == address })
			p.senders = append([]uint64{address}, others[:min(len(others), maxSenders)]...)
			s.words = readWords(p.memory, s.sp, int(min((g[gStackEnd]-s.sp)/wordSize, maxStackWords)))
			return p.unwind(s, maxStackWords)
		}
	}
	return nil
}

// unwind returns up to limit frames of a stack, by following its frame pointers. The word after each frame pointer is a return
// address.
func (p *Process) unwind(s stack, limit int) (frames []runtime.Frame) {
	for bp := s.bp; len(frames) < limit && bp >= s.sp && (bp-s.sp)/wordSize+1 < uint64(len(s.words)); {
		at := (bp - s.sp) / wordSize
		if frame := p.table.frame(s.words[at+1] - p.textStart); frame.Function != "" {
			frames = append(frames, frame)
		}
		if s.words[at] <= bp {
			break
		}
		bp = s.words[at]
	}
	return frames
}

// holdsRequest reports whether a stack points to an http.Request with this method and path. That tells apart goroutines whose
// requests are in flight together.
func (p *Process) holdsRequest(s stack, method, path string) bool {
	for i, word := range s.words {
		if word < 1<<16 || word%wordSize != 0 || word-s.sp < transportWords*wordSize || slices.Contains(s.words[:i], word) {
			continue
		}
		request := readWords(p.memory, word, requestURL+1)
		if len(request) <= requestURL || !p.isString(request[requestMethod:], method) {
			continue
		}
		for url := readWords(p.memory, request[requestURL], urlWords); len(url) >= 2; url = url[1:] {
			if p.isString(url, path) {
				return true
			}
		}
	}
	return false
}

func (p *Process) isString(header []uint64, want string) bool {
	if header[1] != uint64(len(want)) {
		return false
	}
	text := make([]byte, len(want))
	_, err := p.memory.ReadAt(text, int64(header[0]))
	return err == nil && string(text) == want
}
