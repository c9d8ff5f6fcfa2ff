package redact

import (
	"iter"
	"strings"
)

// assignment is a named value in a text: name=value, name: value or "name": "value".
type assignment struct {
	name string
	span
	quoted bool
	// maybeProse is set if the match may be only part of a sentence, as in "cannot get token: timed out".
	maybeProse bool
}

// assignments finds the name-value pairs in a text, such as password=x or "token": "y". It accepts the syntax of JSON, YAML, INI, query
// strings and command lines all at once, since the text may be a piece of any of them.
func assignments(text string) (found []assignment) {
	isBlank := func(c byte) bool { return c == ' ' || c == '\t' }
	isQuote := func(c byte) bool { return c == '"' || c == '\'' }
	for sign := range len(text) {
		if text[sign] != '=' && text[sign] != ':' {
			continue
		}
		nameEnd := skipBack(text, sign, func(c byte) bool { return isBlank(c) || isQuote(c) })
		nameStart := skipBack(text, nameEnd, func(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' })
		a := assignment{name: text[nameStart:nameEnd]}
		a.from = skip(text, sign+1, isBlank)
		if a.name == "" || a.from == len(text) || strings.IndexByte("{[", text[a.from]) >= 0 || strings.HasPrefix(text[a.from:], "//") {
			continue
		}
		if quote := text[a.from]; isQuote(quote) {
			a.from, a.quoted = a.from+1, true
			for a.to = a.from; a.to < len(text) && text[a.to] != quote && text[a.to] != '\n'; a.to++ {
				if text[a.to] == '\\' && a.to+1 < len(text) {
					a.to++
				}
			}
		} else if a.from == sign+1 || text[sign] == ':' || nameEnd < sign {
			a.to = skip(text[:min(len(text), a.from+8*maxPasswordLength)], a.from, func(c byte) bool { return c > ' ' && strings.IndexByte("\"',;&]}\\", c) < 0 })
		}
		if text[sign] == ':' && !isQuote(text[sign-1]) {
			lineStart := skipBack(text, nameStart, isBlank)
			a.maybeProse = lineStart > 0 && text[lineStart-1] != '\n' || !a.quoted && a.to < len(text) && text[a.to] == ' '
		}
		if a.to > a.from && text[a.from] != '=' {
			found = append(found, a)
		}
	}
	return found
}

func skip(text string, from int, over func(byte) bool) int {
	for from < len(text) && over(text[from]) {
		from++
	}
	return from
}

func skipBack(text string, to int, over func(byte) bool) int {
	for to > 0 && over(text[to-1]) {
		to--
	}
	return to
}

// offsetsAfter yields the offset that follows each occurrence of a marker.
func offsetsAfter(text, marker string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; ; {
			at := strings.Index(text[from:], marker)
			if from += at + len(marker); at < 0 || !yield(from) {
				return
			}
		}
	}
}

// alphabetRuns finds the unbroken stretches of text whose bytes all belong to an alphabet, such as base64's. It leaves out stretches
// shorter than atLeast bytes.
func alphabetRuns(text string, alphabet func(byte) bool, atLeast int) (found []span) {
	for from := 0; from < len(text); from++ {
		to := skip(text, from, alphabet)
		if to-from >= atLeast {
			found = append(found, span{from, to})
		}
		from = to
	}
	return found
}
