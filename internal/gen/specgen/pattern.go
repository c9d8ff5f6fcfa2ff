package specgen

import (
	"math/rand/v2"
	"regexp/syntax"
	"strings"
)

// matchingPattern returns strings that match the regular expression in the field's schema, from short to long.
func (s *schemaNode) matchingPattern() (texts []any) {
	pattern := s.constraints.Pattern
	for _, branch := range s.constraints.AllOf {
		if pattern == "" {
			pattern = branch.Pattern
		}
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	// Skip the pattern of a resource.Quantity, recognised by its suffixes "KMGTPE". It matches values such as 1e999999, which are too large
	// to compute with.
	if pattern == "" || err != nil || strings.Contains(pattern, "KMGTPE") {
		return nil
	}
	w := patternWriter{random: rand.New(rand.NewPCG(1, 1))}
	for _, w.extraRepeats = range []int{0, 1, 1, 2, 3, 5} {
		if least := s.constraints.MinLength; least != nil && *least > 1 {
			w.extraRepeats += int(min(*least, 256))
		}
		w.text.Reset()
		w.write(parsed)
		texts = append(texts, w.text.String())
	}
	return texts
}

// patternWriter writes a random string that matches a regular expression.
type patternWriter struct {
	random *rand.Rand
	// extraRepeats is the most times that a repetition, such as x* or x+, is written beyond its minimum.
	extraRepeats int
	text         strings.Builder
}

// preferredChars are picked from a character class whenever it has any of them, to keep generated strings readable.
const preferredChars = "abcxyz0125ABC"

func (w *patternWriter) write(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		w.text.WriteString(string(re.Rune))
	case syntax.OpCharClass:
		w.writeOneOf(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		w.writeOneOf([]rune{'a', 'z'})
	case syntax.OpAlternate:
		w.write(re.Sub[w.random.IntN(len(re.Sub))])
	case syntax.OpCapture, syntax.OpConcat:
		for _, sub := range re.Sub {
			w.write(sub)
		}
	case syntax.OpQuest:
		w.repeat(re.Sub[0], 0, 1)
	case syntax.OpStar:
		w.repeat(re.Sub[0], 0, -1)
	case syntax.OpPlus:
		w.repeat(re.Sub[0], 1, -1)
	case syntax.OpRepeat:
		w.repeat(re.Sub[0], re.Min, re.Max)
	}
}

func (w *patternWriter) repeat(re *syntax.Regexp, least, most int) {
	n := least + w.extraRepeats - w.random.IntN(min(w.extraRepeats, 2)+1)
	if most >= 0 {
		n = min(n, most)
	}
	for i := 0; i < n && (i < least || w.text.Len() < 512); i++ {
		w.write(re)
	}
}

// writeOneOf writes one character of a character class. ranges holds the first and last character of each range in the class.
func (w *patternWriter) writeOneOf(ranges []rune) {
	var choices []rune
	for _, r := range preferredChars {
		for i := 0; i < len(ranges); i += 2 {
			if ranges[i] <= r && r <= ranges[i+1] {
				choices = append(choices, r)
			}
		}
	}
	for i := 0; len(choices) == 0 && i < len(ranges); i += 2 {
		choices = append(choices, max(ranges[i], min(ranges[i+1], '!')))
	}
	if len(choices) > 0 {
		w.text.WriteRune(choices[w.random.IntN(len(choices))])
	}
}
