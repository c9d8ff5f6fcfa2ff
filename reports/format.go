package reports

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/kubesettle/kubesettle/internal/files/atomicfile"
)

// Format is a way to write a Result or a Suite. Only JSON can be read back.
type Format string

// The formats that Write and WriteFile accept.
const (
	Text      Format = "text"
	ColorText Format = "color"    // Text with ANSI colours
	JSON      Format = "json"     // versioned, and complete
	JUnit     Format = "junit"    // a test case for each result
	SARIF     Format = "sarif"    // for code scanning, which shows each finding at the operator's source line
	Markdown  Format = "markdown" // for a pull request or a job summary
	HTML      Format = "html"     // one file that works offline
)

// report is a *Result or a *Suite.
type report interface {
	runs() []run
	writeText(*textPage)
}

var renderers = map[Format]func(report) ([]byte, error){
	Text:      func(r report) ([]byte, error) { return renderText(r, false), nil },
	ColorText: func(r report) ([]byte, error) { return renderText(r, true), nil },
	JSON:      func(r report) ([]byte, error) { return encodeJSON(r) },
	JUnit:     renderJUnit,
	SARIF:     renderSARIF,
	Markdown:  renderMarkdown,
	HTML:      renderHTML,
}

// TextFor returns ColorText if w is a terminal that wants colour, and otherwise
// Text. It honours NO_COLOR and TERM=dumb.
func TextFor(w io.Writer) Format {
	file, ok := w.(*os.File)
	if ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		return ColorText
	}
	return Text
}

// Write writes the result to w.
func (r *Result) Write(w io.Writer, format Format) error { return write(r, w, format) }

// Write writes the suite to w.
func (s *Suite) Write(w io.Writer, format Format) error { return write(s, w, format) }

// WriteFile replaces the file at path, whole or not at all, and makes its folder if need be.
func (r *Result) WriteFile(path string, format Format) error { return writeFile(r, path, format) }

// WriteFile replaces the file at path, whole or not at all, and makes its folder if need be.
func (s *Suite) WriteFile(path string, format Format) error { return writeFile(s, path, format) }

func write(r report, w io.Writer, format Format) error {
	render, ok := renderers[format]
	if !ok {
		return fmt.Errorf("unknown report format %q: the formats are %v", format, slices.Sorted(maps.Keys(renderers)))
	}
	data, err := render(r)
	if err == nil {
		_, err = w.Write(data)
	}
	if err != nil {
		return fmt.Errorf("cannot write the %s report: %w", format, err)
	}
	return nil
}

func writeFile(r report, path string, format Format) error {
	var data bytes.Buffer
	if err := write(r, &data, format); err != nil {
		return err
	}
	return atomicfile.Write(path, data.Bytes(), fileMode)
}

const fileMode = 0o666
