package redact

import (
	"cmp"
	"slices"
	"strings"
)

// span is a range of a text's bytes.
type span struct{ from, to int }

// Scrub replaces each secret in a text with Mark. It also finds a part of a secret, and a secret that is escaped or encoded, as in
// base64. It does not slow down as more secrets are learnt.
func (s *Secrets) Scrub(text string) string { return s.Excerpt(text, 0, len(text)) }

// Excerpt returns text[from:to] with its secrets hidden, including one that lies only partly within that range. For speed, it searches
// only the range and a margin around it.
func (s *Secrets) Excerpt(text string, from, to int) string {
	const margin, maxPrivateKey = 512, 8 << 10
	window := span{max(from-margin, 0), min(to+margin, len(text))}
	earliest := max(from-maxPrivateKey, 0)
	if at := strings.LastIndex(text[earliest:window.from], "-----BEGIN "); at >= 0 {
		window.from = earliest + at
	}
	text, from, to = text[window.from:window.to], from-window.from, to-window.from

	s.mu.RLock()
	found := mergeSpans(s.find(text, 0, true))
	s.mu.RUnlock()
	if len(found) == 0 {
		return text[from:to]
	}
	var out strings.Builder
	for _, at := range found {
		if at.to > from && at.from < to {
			out.WriteString(text[from:max(at.from, from)] + Mark)
			from = min(at.to, to)
		}
	}
	return out.String() + text[from:to]
}

// find returns where a text holds secrets. To find a secret in base64 or another encoding, it decodes the text and searches again. That
// is cheaper than indexing every secret in every encoding.
func (s *Secrets) find(text string, depth int, readable bool) []span {
	if len(text) < minSecretLength {
		return nil
	}
	found := s.hidden.find(text)
	if !readable {
		return found
	}
	found = append(found, findByContext(text)...)
	if depth == maxNesting {
		return found
	}
	if strings.Contains(text, "+") { // a URL's query writes a space as "+"
		found = append(found, s.hidden.find(strings.ReplaceAll(text, "+", " "))...)
	}
	if plain, offsets := unescape(text); plain != text {
		for _, at := range s.find(plain, depth+1, true) {
			found = append(found, span{offsets[at.from], offsets[at.to]})
		}
	}
	for _, e := range encodings {
		for _, at := range wrappedRuns(text, e.alphabet) {
			if s.encodesSecret(e, text[at.from:at.to], depth) {
				at.from = skip(text, at.from, func(c byte) bool { return c == ' ' || c == ',' })
				at.to = skipBack(text, at.to, func(c byte) bool { return c == ' ' || c == ',' })
				found = append(found, span{at.from, skip(text, at.to, func(c byte) bool { return c == '=' })})
			}
		}
	}
	return found
}

func (s *Secrets) encodesSecret(e encoding, run string, depth int) bool {
	if skip(run, 1, isLower) == len(run) { // an ordinary lower-case word, which is the common case
		return false
	}
	if strings.Contains(run, "\n") {
		run = strings.Join(strings.Fields(run), "")
	}
	for shift := range e.blockSize {
		// Encoded text that was cut short, or that follows other data, may decode to garbage at its ends. So look only at the middle
		// half of the decoded bytes to decide whether they are readable text.
		decoded := e.decode(run[shift:])
		if len(s.find(decoded, depth+1, isText(decoded[len(decoded)/4:len(decoded)*3/4]))) > 0 {
			return true
		}
	}
	return false
}

// mergeSpans sorts spans, and joins those that touch.
func mergeSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	merged := spans[:0]
	for _, at := range spans {
		if n := len(merged); n > 0 && at.from <= merged[n-1].to {
			merged[n-1].to = max(merged[n-1].to, at.to)
		} else {
			merged = append(merged, at)
		}
	}
	return merged
}

// ScrubError hides the secrets in an error's message. The error that it returns wraps the original.
func (s *Secrets) ScrubError(err error) error {
	if err == nil {
		return nil
	}
	if scrubbed := s.Scrub(err.Error()); scrubbed != err.Error() {
		return scrubbedError{scrubbed, err}
	}
	return err
}

type scrubbedError struct {
	text  string
	cause error
}

func (e scrubbedError) Error() string { return e.text }
func (e scrubbedError) Unwrap() error { return e.cause }
