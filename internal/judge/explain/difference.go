package explain

import (
	"reflect"
	"slices"
	"strings"
)

// span is a range of bytes in a text.
type span struct{ from, to int }

func isWordBreak(c byte) bool { return strings.IndexByte(" \t\r\n,;&{}[]", c) >= 0 }

// changedWords finds the words in which two texts differ. Each span also takes in the preceding word on the line, which is usually the
// name of a setting, as in "timeout: 30".
func changedWords(old, now string) (oldSpans, newSpans []span) {
	shorter, start, tail := min(len(old), len(now)), 0, 0
	for start < shorter && old[start] == now[start] {
		start++
	}
	for tail < shorter-start && old[len(old)-1-tail] == now[len(now)-1-tail] {
		tail++
	}
	// Widen the differing range to whole words, by at most maxValue/2 bytes on each side.
	for stop := max(start-maxValue/2, 0); start > stop && !isWordBreak(old[start-1]); {
		start--
	}
	for stop := max(tail-maxValue/2, 0); tail > stop && !isWordBreak(old[len(old)-tail]); {
		tail--
	}
	oldWords, newWords := words(old, span{start, len(old) - tail}), words(now, span{start, len(now) - tail})
	return wordsNotIn(old, oldWords, now, newWords, start), wordsNotIn(now, newWords, old, oldWords, start)
}

// words splits a range of the text into words, up to as many as a report can show.
func words(text string, within span) (found []span) {
	for from := within.from; from < within.to && len(found) < maxValue; from++ {
		to := from
		for to < within.to && !isWordBreak(text[to]) {
			to++
		}
		if to > from {
			found = append(found, span{from, to})
		}
		from = to
	}
	return found
}

// wordsNotIn returns the positions of the words that are in the first text but not in the second. It compares only the words listed for
// each text. If the words were merely reordered, it returns the position of the first text's first listed word.
func wordsNotIn(text string, own []span, other string, others []span, start int) (spans []span) {
	changed := slices.DeleteFunc(slices.Clone(own), func(w span) bool {
		return slices.ContainsFunc(others, func(o span) bool { return text[w.from:w.to] == other[o.from:o.to] })
	})
	if len(changed) == 0 {
		if changed = own[:min(len(own), 1)]; len(own) == 0 {
			changed = []span{{start, start}}
		}
	}
	for _, word := range changed {
		word.from = wordBefore(text, word.from)
		if n := len(spans); n > 0 && word.from <= spans[n-1].to+len(omitted) {
			spans[n-1].to = word.to
		} else {
			spans = append(spans, word)
		}
	}
	return spans
}

// wordBefore returns the start of the word that precedes the offset. It returns the offset itself if that word is long, or is not on the
// same line.
func wordBefore(text string, offset int) int {
	before := strings.TrimRight(text[max(offset-maxWhole, 0):offset], " ")
	word := before[strings.LastIndexFunc(before, func(r rune) bool { return r < 0x80 && isWordBreak(byte(r)) })+1:]
	if word == "" || word == before && offset > maxWhole {
		return offset
	}
	return max(offset-maxWhole, 0) + len(before) - len(word)
}

// changedItems replaces the leading items that two lists share with "...". It keeps a flag such as "--password" in front of its changed
// value, so that the value can still be understood, or hidden.
func changedItems(old, now []any) (oldItems, newItems []any) {
	same := 0
	for same < min(len(old), len(now)) && reflect.DeepEqual(old[same], now[same]) {
		same++
	}
	if same > 0 {
		if flag, _ := old[same-1].(string); strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") {
			same--
		}
	}
	if same == 0 {
		return old, now
	}
	return append([]any{omitted}, old[same:]...), append([]any{omitted}, now[same:]...)
}
