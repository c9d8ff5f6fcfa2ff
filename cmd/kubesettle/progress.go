package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

const clearLine = "\r\x1b[K"

// progressLine shows what the command is doing. In a terminal it redraws a single line, and erases it at the end. Elsewhere, as in CI,
// it prints a new line for each change.
type progressLine struct {
	out io.Writer
	// width is the terminal's width in columns. It is 0 if the line must not be redrawn, as in a pipe or in CI.
	width int

	mu       sync.Mutex
	activity string
	// seconds is the real time elapsed. A timer counts it, because time.Now returns virtual time when called from inside a run.
	seconds int
	stopped bool
}

func newProgressLine(out io.Writer, mayRedraw bool) *progressLine {
	p := &progressLine{out: out}
	if file, ok := out.(*os.File); ok && mayRedraw && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == "" && os.Getenv("CI") == "" {
		p.width, _, _ = term.GetSize(int(file.Fd())) // the width stays 0 if it is not a terminal
	}
	p.width = max(p.width, 0)
	time.AfterFunc(time.Second, p.tick)
	return p
}

func (p *progressLine) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		if p.seconds++; p.width > 0 {
			p.draw()
		}
		time.AfterFunc(time.Second, p.tick)
	}
}

func (p *progressLine) show(activity string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.activity = activity
	p.draw()
}

func (p *progressLine) draw() {
	line := fmt.Sprintf("%4s  %s", time.Duration(p.seconds)*time.Second, p.activity)
	if p.width > 0 {
		fmt.Fprintf(p.out, "%s%.*s", clearLine, p.width-1, line)
	} else {
		fmt.Fprintln(p.out, line)
	}
}

// Write prints lines that stay on the screen, above the progress line.
func (p *progressLine) Write(lines []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	return p.out.Write(lines)
}

func (p *progressLine) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.clear()
}

func (p *progressLine) clear() {
	if p.width > 0 {
		fmt.Fprint(p.out, clearLine)
	}
}
