package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// maxLogBytes keeps an operator that logs in a tight loop, or a long fuzzing run, from filling the disk.
const maxLogBytes = 256 << 20

// operatorLog is the --log file, which collects the output of every operator process. The file is created when the first line arrives.
// A write error does not fail the run; close reports it.
type operatorLog struct {
	path    string
	console io.Writer

	mu      sync.Mutex
	file    *os.File
	written int
	err     error
}

type prefixedLog struct {
	log    *operatorLog
	prefix string
}

func (l *operatorLog) withPrefix(prefix string) io.Writer { return prefixedLog{l, prefix} }

func (p prefixedLog) Write(line []byte) (int, error) {
	p.log.write(append([]byte(p.prefix), line...))
	return len(line), nil
}

func (l *operatorLog) write(line []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.path == standardOutput {
		_, l.err = l.console.Write(line)
		return
	}
	if l.file == nil && l.err == nil {
		if l.err = os.MkdirAll(filepath.Dir(l.path), 0o777); l.err == nil {
			l.file, l.err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
		}
	}
	if l.written += len(line); l.err == nil && l.written > maxLogBytes {
		l.err = fmt.Errorf("%s has reached its bound of %d MiB", l.path, maxLogBytes>>20)
	}
	if l.err == nil {
		_, l.err = l.file.Write(line)
	}
}

// close closes the log. It returns a line that says where the output went, or "" if there was none.
func (l *operatorLog) close() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		l.err = cmp.Or(l.err, l.file.Close())
	}
	switch {
	case l.err != nil:
		return fmt.Sprintf("\nnot all of the operator's output was logged: %v", l.err)
	case l.file != nil:
		return "\nthe operator's output is in " + l.path
	}
	return ""
}
