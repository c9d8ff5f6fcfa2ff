package auditlog

import (
	"errors"
	"io"
	"regexp"
)

// maxEntryBytes is the size above which a log entry is skipped. It is several times the largest real audit event, which has a request and
// a response of up to 3 MiB each, and the webhooks' patches.
const maxEntryBytes = 32 << 20

// wrapperListStart matches the start of the list in an object that wraps log entries: an EventList, or a response of
// CloudWatch, Event Hubs or Cloud Logging.
var wrapperListStart = regexp.MustCompile(`"(items|results|events|logEvents|records|entries)"\s*:\s*\[$`)

// splitter splits a stream into JSON objects. Unlike a json.Decoder, it recovers after a truncated line, and skips any text before an
// object, such as a Node's name or a timestamp.
type splitter struct {
	source io.Reader
	err    error
	// buffer[start:at] is the part of the current JSON object that has been scanned. buffer[at:] has not been scanned yet.
	buffer    []byte
	start, at int

	depth             int
	inString, escaped bool
	lineStart         bool
	// Some logs wrap each object in a JSON string, as in "{\"kind\":...}". quoted is true while such an object is scanned. afterQuote is
	// true if the previous byte was a quote, which is how the start of such an object is recognised.
	quoted, afterQuote bool

	// skipped counts the lines that were skipped. hasStrayText is true if the current line has had text, but no JSON object yet.
	skipped                                  int
	hasStrayText, lineCounted, lineHasObject bool
	// wrapped is true once the scan has entered a list of entries inside an outer object, such as an EventList's items. The outer
	// object's other fields then do not count as skipped lines.
	wrapped bool
}

func newSplitter(source io.Reader) *splitter {
	return &splitter{source: source, buffer: make([]byte, 0, 32<<10)}
}

// skip counts the current line as skipped, unless it has been counted already.
func (s *splitter) skip() {
	if !s.lineCounted {
		s.skipped++
	}
	s.lineCounted = true
}

// next returns the next JSON object, or io.EOF at the end of the stream. The bytes are valid only until the next call.
func (s *splitter) next() ([]byte, error) {
	for {
		for s.at < len(s.buffer) {
			if s.depth == 0 {
				s.scanOutsideObject()
			} else if s.scanInsideObject() {
				return s.object(), nil
			}
		}
		if s.err != nil {
			return nil, s.end()
		}
		s.fill()
	}
}

func (s *splitter) object() []byte {
	if s.quoted {
		return []byte(unquoted(append([]byte{'"'}, s.buffer[s.start:s.at]...)))
	}
	return s.buffer[s.start:s.at]
}

func (s *splitter) end() error {
	cut := errors.Is(s.err, io.ErrUnexpectedEOF) // the gzip stream was truncated
	if s.depth > 0 || s.hasStrayText || cut {
		s.skip()
	}
	if cut {
		return io.EOF
	}
	return s.err
}

func (s *splitter) fill() {
	if s.depth > 0 && s.at-s.start > maxEntryBytes {
		s.discardObject()
	}
	if s.depth == 0 {
		s.start = s.at
	}
	if s.start > 0 {
		s.buffer = s.buffer[:copy(s.buffer, s.buffer[s.start:])]
		s.start, s.at = 0, s.at-s.start
	}
	if len(s.buffer) == cap(s.buffer) {
		s.buffer = append(s.buffer, 0)[:s.at]
	}
	var n int
	n, s.err = s.source.Read(s.buffer[s.at:cap(s.buffer)])
	s.buffer = s.buffer[:s.at+n]
}

// scanOutsideObject consumes one byte between two objects.
func (s *splitter) scanOutsideObject() {
	switch s.buffer[s.at] {
	case '{':
		s.start, s.depth, s.hasStrayText, s.lineHasObject = s.at, 1, false, true
		s.quoted, s.inString = s.afterQuote, s.afterQuote
	case '\n':
		if s.hasStrayText {
			s.skip()
		}
		s.hasStrayText, s.lineCounted, s.lineHasObject = false, false, false
	case ' ', '\t', '\r', '[', ']', ',':
	default:
		s.hasStrayText = !s.wrapped && !s.lineHasObject
	}
	s.afterQuote = s.buffer[s.at] == '"'
	s.at++
}

// scanInsideObject continues through the current object, and reports whether it has reached the object's end.
func (s *splitter) scanInsideObject() bool {
	for ; s.at < len(s.buffer); s.at++ {
		c := s.buffer[s.at]
		if s.inString {
			switch {
			case c == '\n':
				s.discardObject()
				return false
			case s.escaped:
				s.escaped = false
			case c == '\\':
				s.escaped = true
			case c == '"' && s.quoted:
				s.at, s.depth, s.inString = s.at+1, 0, false
				return true
			case c == '"':
				s.inString = false
			}
			continue
		}
		if s.lineStart {
			// In pretty-printed JSON, a line starts with white space, a key or a closing bracket.
			// Anything else means that the object was cut off.
			if s.lineStart = false; c > ' ' && c != '"' && c != '}' && c != ']' {
				s.discardObject()
				s.lineCounted, s.lineHasObject = false, false
				return false
			}
		}
		switch c {
		case '"':
			s.inString = true
		case '\n':
			s.lineStart = true
		case '[':
			if s.depth == 1 && s.opensWrapperList() {
				s.depth, s.wrapped = 0, true
				return false
			}
		case '{':
			s.depth++
		case '}':
			if s.depth--; s.depth == 0 {
				s.at++
				return true
			}
		}
	}
	return false
}

func (s *splitter) opensWrapperList() bool {
	return wrapperListStart.Match(s.buffer[max(s.start, s.at-len(`"logEvents" : `)) : s.at+1])
}

func (s *splitter) discardObject() {
	s.skip()
	s.depth, s.inString, s.escaped, s.lineStart = 0, false, false, false
}
