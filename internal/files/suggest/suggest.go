// Package suggest finds the word that a user probably meant.
package suggest

import "strings"

// minPrefix is how much of a word must be typed for its completion to be a fair guess.
const minPrefix = 3

// Closest returns the known word nearest to word, and whether any is near enough to
// suggest. It allows for case, separators, about one typo in three letters, and an
// unfinished word. Of equally near words the first wins.
func Closest(word string, known []string) (string, bool) {
	typed := normalize(word)
	if len(typed) == 0 {
		return "", false
	}
	best, fewest := -1, max(1, len(typed)/3)+1
	for i, candidate := range known {
		meant := normalize(candidate)
		if len(meant)-len(typed) >= fewest || len(typed)-len(meant) >= fewest {
			continue
		}
		// Skip a candidate that shares no letter with the typed word. Otherwise "x" would count as a typo for "y".
		if n := editDistance(typed, meant); n < fewest && n < max(len(typed), len(meant)) {
			best, fewest = i, n
		}
	}
	if best >= 0 {
		return known[best], true
	}
	if len(typed) >= minPrefix {
		for _, candidate := range known {
			if strings.HasPrefix(string(normalize(candidate)), string(typed)) {
				return candidate, true
			}
		}
	}
	return "", false
}

// normalize makes pullSecrets, pull_secrets and pull-secrets the same word.
func normalize(word string) []rune {
	var letters []rune
	for _, r := range strings.ToLower(word) {
		if !strings.ContainsRune("-_ ", r) {
			letters = append(letters, r)
		}
	}
	return letters
}

// editDistance counts the insertions, deletions, replacements and swaps of neighbours
// that turn a into b.
func editDistance(a, b []rune) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			default:
				cost[i][j] = 1 + min(cost[i-1][j], cost[i][j-1], cost[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					cost[i][j] = min(cost[i][j], 1+cost[i-2][j-2])
				}
			}
		}
	}
	return cost[len(a)][len(b)]
}
