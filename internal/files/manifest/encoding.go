package manifest

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// The bounds on one file. The largest published install bundles are a few
// megabytes, and their schemas nest less than a hundred deep.
const (
	maxFileBytes = 32 << 20
	maxDepth     = 256
	maxEntries   = 2_000_000
	// maxAliasBytes bounds how much expanding YAML aliases may add to a file. Each value counts as the length of
	// its text plus valueBytes.
	maxAliasBytes = 32 << 20
	valueBytes    = 32
)

const byteOrderMark = "\uFEFF"

// checkEntryCount rejects a file with too many values, by counting the tokens that can start one. The parser has no
// limit of its own, and for a file like "[1,1,1,..." it needs memory of a hundred times the file's size.
func checkEntryCount(name, text string) error {
	entries := 0
	for _, start := range []string{"\n", ",", "[", "{", "- ", "? "} {
		entries += strings.Count(text, start)
	}
	if entries > maxEntries {
		return fmt.Errorf("%s: more than the limit of %d lines and list entries: split it into several files", name, maxEntries)
	}
	return nil
}

// normalized returns a file's text with Unix line endings, or an error if it is not text.
func normalized(name string, data []byte) (string, error) {
	// Remove a byte-order mark from the start of any line, not only the first: files joined with cat each keep their own.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	text = strings.ReplaceAll("\n"+text, "\n"+byteOrderMark, "\n")[1:]
	if at := strings.IndexByte(text, 0); at >= 0 {
		return "", fmt.Errorf("%s:%d: holds a NUL byte, so it is binary, or UTF-16 with no byte-order mark: give YAML or JSON in UTF-8", name, lineAt(text, at))
	}
	for at, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)) {
			return "", fmt.Errorf("%s:%d: byte %#x is not UTF-8: save the file as UTF-8", name, lineAt(text, at), text[at])
		}
	}
	return text, nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
