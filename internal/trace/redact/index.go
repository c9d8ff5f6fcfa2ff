package redact

import (
	"hash/maphash"
	"math/bits"
	"strings"
)

const (
	// A secret shorter than minSecretLength is not searched for in free text. It is still hidden in the Secret or field that holds it.
	minSecretLength = 4
	// A secret longer than maxPieceLength is cut into pieces of that length, and each piece is searched for by itself.
	maxPieceLength = 32
	// hashesPerMap is how many hashes each of a hashSet's three maps holds.
	hashesPerMap   = 1 << 19
	prefixHashBits = 14
)

var seed = maphash.MakeSeed()

func hash(text string) uint64       { return maphash.String(seed, text) }
func hashFolded(text string) uint64 { return hash(lowerASCII(text)) }

// hashSet is a set of hashes in bounded memory. When it is full, it keeps the earliest entries, which come from the user's inputs, and the
// latest. It forgets the entries in between, such as the passwords that a looping operator generated long ago.
type hashSet struct{ first, older, newer map[uint64]struct{} }

func (s *hashSet) has(h uint64) bool {
	_, first := s.first[h]
	_, older := s.older[h]
	_, newer := s.newer[h]
	return first || older || newer
}

// add puts a hash in the set, and reports whether it was new.
func (s *hashSet) add(h uint64) bool {
	if s.has(h) {
		return false
	}
	into := &s.first
	if len(s.first) >= hashesPerMap {
		if into = &s.newer; len(s.newer) >= hashesPerMap {
			clear(s.older)
			s.older, s.newer = s.newer, s.older
		}
	}
	if *into == nil {
		*into = map[uint64]struct{}{}
	}
	(*into)[h] = struct{}{}
	return true
}

// secretIndex finds known strings in a text, whatever their case, in time that does
// not depend on how many it knows.
type secretIndex struct {
	// lengths speeds up the search: given four bytes of text, it says how long the secrets that start with those bytes are. Only substrings
	// of those lengths need to be looked up. The index is a hash of the four bytes, and each entry has one bit for each length.
	lengths *[1 << prefixHashBits]uint32
	// These hold the hashes of the secrets to hide. A full hashSet forgets entries, so passwords are kept apart from large keys and
	// files, which would crowd them out.
	passwords, largeValues hashSet
	// wholeWords holds the values that are hidden only where they are not part of a longer word, name or path.
	wholeWords hashSet
}

func prefixHash(text string) uint32 {
	return (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) * 2654435761 >> (32 - prefixHashBits)
}

// add records the secret text in one of the index's sets. A long secret is recorded as several substrings, and the argument piece is their
// length in bytes.
func (x *secretIndex) add(set *hashSet, text string, piece int) {
	if len(text) < minSecretLength {
		return
	}
	if x.lengths == nil {
		x.lengths = new([1 << prefixHashBits]uint32)
	}
	text, piece = lowerASCII(text), min(piece, len(text))
	for from := 0; from < len(text); from += piece {
		part := text[min(from, len(text)-piece):][:piece]
		x.lengths[prefixHash(part)] |= 1 << (piece - minSecretLength)
		set.add(hash(part))
	}
}

func (x *secretIndex) find(text string) (found []span) {
	if x.lengths == nil {
		return nil
	}
	text = lowerASCII(text)
	for from := 0; from+minSecretLength <= len(text); from++ {
		for lengths := x.lengths[prefixHash(text[from:])]; lengths != 0; lengths &= lengths - 1 {
			at := span{from, from + minSecretLength + bits.TrailingZeros32(lengths)}
			if at.to > len(text) {
				break
			}
			if h := hash(text[at.from:at.to]); x.passwords.has(h) || x.largeValues.has(h) || x.wholeWords.has(h) && standsAlone(text, at) {
				found = append(found, at)
			}
		}
	}
	// A long secret, such as a private key, is matched in fixed-size pieces. The characters next to a matched piece are likely to be more
	// of the same secret, so hide them too.
	found = mergeSpans(found)
	for i, at := range found {
		inKey := isAlphanumeric
		if at.to-at.from >= 2*keyPieceLength || strings.ContainsAny(text[at.from:at.to], "+/") {
			inKey = isBase64
		}
		found[i] = widen(text, at, inKey, maxPieceLength)
	}
	return found
}

// standsAlone reports whether a span of text stands by itself, and is not inside a longer word, name or path.
func standsAlone(text string, at span) bool {
	joins := func(next, afterNext int) bool {
		is := func(i int) bool { return i >= 0 && i < len(text) && isAlphanumeric(text[i]) }
		return is(next) || is(afterNext) && strings.IndexByte("-_./", text[next]) >= 0
	}
	return !joins(at.from-1, at.from-2) && !joins(at.to, at.to+1)
}

// widen extends a span in both directions for as long as over accepts the next byte, by at most limit bytes each way.
func widen(text string, at span, over func(byte) bool, limit int) span {
	for stop := max(at.from-limit, 0); at.from > stop && over(text[at.from-1]); {
		at.from--
	}
	for stop := min(at.to+limit, len(text)); at.to < stop && over(text[at.to]); {
		at.to++
	}
	return at
}
