package audit

import (
	"bufio"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// runSize is how many bytes of encoded audit records are sorted in memory before they are moved to a temporary file.
const runSize = 48 << 20

// sorter sorts encoded audit records by time. If they do not fit in memory, it writes them to a temporary file in sorted batches, called
// runs, and merges the runs at the end.
type sorter struct {
	limit   int
	data    []byte
	index   []indexEntry
	file    *os.File
	runEnds []int64 // the offset in file at which each sorted batch ends
}

type indexEntry struct {
	time     int64
	from, to int
}

// add adds one record with the given time. encode must append the record's bytes to the buffer that it is given.
func (s *sorter) add(time int64, encode func([]byte) []byte) error {
	if s.data == nil {
		s.data = make([]byte, 0, s.limit+s.limit/8)
	}
	from := len(s.data)
	s.data = encode(s.data)
	if s.index = append(s.index, indexEntry{time, from, len(s.data)}); len(s.data) < s.limit {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("sorting the log in a temporary file: %w; set TMPDIR to a folder with more room", err)
	}
	return nil
}

func (s *sorter) sort() {
	slices.SortFunc(s.index, func(a, b indexEntry) int { return cmp.Or(cmp.Compare(a.time, b.time), a.from-b.from) })
}

func (s *sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "kubesettle-audit-"); err != nil {
			return err
		}
		// Unlink the file at once, so that the request bodies in it do not stay on disk if this process is killed.
		// Windows cannot unlink an open file, so sorter.close tries again.
		_ = os.Remove(s.file.Name())
	}
	s.sort()
	out := bufio.NewWriterSize(s.file, 256<<10)
	for _, e := range s.index {
		// The errors can be ignored here, since a bufio.Writer returns its first error from Flush.
		_, _ = out.Write(binary.AppendVarint(binary.AppendVarint(out.AvailableBuffer(), e.time), int64(e.to-e.from)))
		_, _ = out.Write(s.data[e.from:e.to])
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.runEnds, s.data, s.index = append(s.runEnds, end), s.data[:0], s.index[:0]
	return err
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close() // an error does not matter, as the file is being discarded
		_ = os.Remove(s.file.Name())
	}
}

// each calls yield for every record in order of time. Records with equal times come in the order in which they were added. yield may keep
// the bytes.
func (s *sorter) each(yield func(time int64, entry []byte) error) error {
	if s.file == nil {
		s.sort()
		for _, e := range s.index {
			if err := yield(e.time, slices.Clone(s.data[e.from:e.to])); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("sorting the log in a temporary file: %w", err)
	}
	s.data, s.index = nil, nil
	var open runHeap
	var start int64
	for i, end := range s.runEnds {
		r := &sortedRun{number: i, in: bufio.NewReaderSize(io.NewSectionReader(s.file, start, end-start), 32<<10)}
		if start = end; r.advance() == nil {
			open = append(open, r)
		}
	}
	heap.Init(&open)
	for len(open) > 0 {
		r := open[0]
		entry := make([]byte, r.size)
		if _, err := io.ReadFull(r.in, entry); err != nil {
			return fmt.Errorf("reading the sorted log back: %w", err)
		}
		if err := yield(r.time, entry); err != nil {
			return err
		}
		switch err := r.advance(); {
		case errors.Is(err, io.EOF):
			heap.Pop(&open)
		case err != nil:
			return fmt.Errorf("reading the sorted log back: %w", err)
		default:
			heap.Fix(&open, 0)
		}
	}
	return nil
}

// sortedRun reads one sorted batch of records from the temporary file. time and size are those of its next record.
type sortedRun struct {
	in         *bufio.Reader
	number     int
	time, size int64
}

func (r *sortedRun) advance() (err error) {
	if r.time, err = binary.ReadVarint(r.in); err == nil {
		r.size, err = binary.ReadVarint(r.in)
	}
	return err
}

// runHeap is a heap of sorted batches, for merging them. The batch whose next record is earliest is on top.
type runHeap []*sortedRun

func (h *runHeap) Len() int      { return len(*h) }
func (h *runHeap) Swap(a, b int) { (*h)[a], (*h)[b] = (*h)[b], (*h)[a] }
func (h *runHeap) Push(r any)    { *h = append(*h, r.(*sortedRun)) }

func (h *runHeap) Less(a, b int) bool {
	x, y := (*h)[a], (*h)[b]
	return x.time < y.time || x.time == y.time && x.number < y.number
}

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
