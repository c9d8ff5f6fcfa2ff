package judge

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// hugeExponent matches a quantity such as "1e-999999999", which resource.ParseQuantity would take very long to parse.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// isRespelled reports whether an update sent the same value that is stored, at most spelled as a Go type would print it. For example, a
// stored "1024Mi" may be sent back as "1Gi", or "60s" as "1m0s".
func isRespelled(stored, sent any) bool {
	switch sent := sent.(type) {
	case []any:
		list, _ := stored.([]any)
		return slices.EqualFunc(list, sent, isRespelled)
	case map[string]any:
		fields, _ := stored.(map[string]any)
		return maps.EqualFunc(fields, sent, isRespelled)
	case string:
		return slices.Contains(spellingsOf(fmt.Sprint(stored)), sent)
	}
	return hashOf(stored) == hashOf(sent)
}

// spellingsOf returns the text itself, followed by its canonical form as a quantity, a duration or a time, where it parses as one.
func spellingsOf(text string) []string {
	spellings := []string{text}
	if !hugeExponent.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil {
			spellings = append(spellings, quantity.String())
		}
	}
	if duration, err := time.ParseDuration(text); err == nil {
		spellings = append(spellings, duration.String())
	}
	if instant, err := time.Parse(time.RFC3339, text); err == nil {
		spellings = append(spellings, instant.UTC().Format(time.RFC3339))
	}
	return spellings
}
