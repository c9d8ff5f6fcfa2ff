package redact

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"html"
	"strconv"
	"strings"
	"unicode/utf8"
)

// encoding is a binary-to-text encoding, such as base64 or hex.
type encoding struct {
	alphabet func(byte) bool
	// blockSize is the number of characters in one block, such as 4 in base64. An encoded value that follows other text
	// may begin at any offset in a block, so each offset is tried.
	blockSize int
	decode    func(string) string
}

var encodings = []encoding{
	{isBase64, 4, decodeBase64},
	{isHex, 2, func(run string) string { decoded, _ := hex.DecodeString(run); return string(decoded) }},
	{func(c byte) bool { return isUpper(c) || '2' <= c && c <= '7' }, 1, func(run string) string {
		decoded, _ := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(run)
		return string(decoded)
	}},
	{func(c byte) bool { return isHex(c) || c == ' ' || c == ',' || c == 'x' }, 1, decodeByteList},
}

func isBase64(c byte) bool { return isAlphanumeric(c) || c == '+' || c == '/' || c == '-' || c == '_' }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F' }

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/")

func decodeBase64(run string) string {
	decoded, _ := base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(run))
	return string(decoded)
}

// decodeByteList reads a []byte as fmt prints it: 104 105, or 0x68, 0x69.
func decodeByteList(run string) string {
	var decoded []byte
	for number := range strings.FieldsFuncSeq(run, func(r rune) bool { return r == ' ' || r == ',' }) {
		if !isDigit(number[0]) {
			continue
		}
		if b, err := strconv.ParseUint(number, 0, 8); err == nil {
			decoded = append(decoded, byte(b))
		}
	}
	return string(decoded)
}

// wrappedRuns finds the stretches of text that may be encoded data, because they use only an alphabet such as base64's. A stretch that is
// wrapped over several lines, as in PEM, counts as one.
func wrappedRuns(text string, alphabet func(byte) bool) (found []span) {
	const minRun, minWrapped = 6, 60
	continues := false
	for _, at := range alphabetRuns(text, alphabet, 1) {
		if n := len(found); continues && text[found[n-1].to] != ' ' && strings.TrimSpace(text[found[n-1].to:at.from]) == "" {
			found[n-1].to = at.to
		} else if at.to-at.from >= minRun {
			found = append(found, at)
		}
		continues = at.to-at.from >= minWrapped
	}
	return found
}

// unescape decodes the escape sequences of Go, JSON, URLs and HTML. offsets[i] is the position in the input from which byte i of the result
// came. One extra offset marks the end of the input.
func unescape(text string) (plain string, offsets []int) {
	if !strings.ContainsAny(text, `\%&`) {
		return text, nil
	}
	out := make([]byte, 0, len(text))
	for at := 0; at < len(text); {
		value, size := firstUnescaped(text[at:])
		for range len(value) {
			offsets = append(offsets, at)
		}
		out, at = append(out, value...), at+size
	}
	return string(out), append(offsets, len(text))
}

func firstUnescaped(text string) (value string, size int) {
	const maxEntity = 8
	switch {
	case len(text) < 2:
	case text[0] == '\\' && strings.IndexByte(`/'"`, text[1]) >= 0:
		return text[1:2], 2
	case text[0] == '\\':
		if r, multibyte, rest, err := strconv.UnquoteChar(text, 0); err == nil && (multibyte || r < utf8.RuneSelf) {
			return string(r), len(text) - len(rest)
		} else if err == nil {
			return string([]byte{byte(r)}), len(text) - len(rest)
		}
	case text[0] == '%' && len(text) > 2:
		if b, err := hex.DecodeString(text[1:3]); err == nil {
			return string(b), 3
		}
	case text[0] == '&':
		if end := strings.IndexByte(text[:min(len(text), maxEntity)], ';') + 1; end > 0 {
			return html.UnescapeString(text[:end]), end
		}
	}
	return text[:1], 1
}
