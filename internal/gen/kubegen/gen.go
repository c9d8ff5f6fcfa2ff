// Package kubegen generates random valid objects of the stable built-in kinds, and valid updates of them. It also generates the
// Kubernetes types that custom resources embed, such as PodSpec.
//
// Every random choice is a number from a Source, and 0 always picks the simplest option. So a Source that returns only zeros gives the
// simplest value.
package kubegen

import (
	"math/rand/v2"
	"strconv"
)

// Source supplies the random numbers from which a Gen makes its choices.
type Source interface {
	// Intn returns a number from 0 to n-1.
	Intn(n int) int
}

// Gen generates random Kubernetes values. Given the same numbers from its Source, it generates equal values. Generated values share no
// memory, so the caller may modify them.
type Gen struct {
	Source Source
	// Gated makes the generator also set fields whose feature gate is off, which the API server drops.
	Gated bool
}

// Seeded returns a Source of pseudo-random choices.
func Seeded(seed uint64) Source { return seeded{rand.New(rand.NewPCG(seed, 0))} }

type seeded struct{ random *rand.Rand }

func (s seeded) Intn(n int) int { return s.random.IntN(n) }

func (g Gen) intn(n int) int { return g.Source.Intn(n) }

func (g Gen) oneInTwo() bool { return g.intn(2) == 1 }

func (g Gen) oneInFour() bool { return g.intn(4) == 3 }

func (g Gen) setsGatedField() bool { return g.Gated && g.oneInFour() }

func (g Gen) runOneOf(alternatives ...func()) { oneOf(g, alternatives...)() }

func nothing() {}

func oneOf[V any](g Gen, values ...V) V { return values[g.intn(len(values))] }

// oneOfOrZero returns the zero value half of the time, and otherwise one of the values.
func oneOfOrZero[V any](g Gen, values ...V) V {
	return zeroOr(g, func() V { return oneOf(g, values...) })
}

// oneOfOrNil returns nil half of the time, and otherwise a pointer to one of the values.
func oneOfOrNil[V any](g Gen, values ...V) *V {
	return optional(g, func() V { return oneOf(g, values...) })
}

func (g Gen) optionalBool() *bool { return oneOfOrNil(g, false, true) }

func zeroOr[V any](g Gen, generate func() V) V {
	if g.oneInTwo() {
		return generate()
	}
	var zero V
	return zero
}

func optional[V any](g Gen, generate func() V) *V {
	if g.oneInTwo() {
		return new(generate())
	}
	return nil
}

// rarelySet returns nil three times in four, and otherwise a pointer to a generated value. It is for large values.
func rarelySet[V any](g Gen, generate func() V) *V {
	if g.oneInFour() {
		return new(generate())
	}
	return nil
}

// list returns a slice whose random length is in the range [least, most]. Item i is generate(i).
func list[V any](g Gen, least, most int, generate func(i int) V) []V {
	var items []V
	for i := range least + g.intn(most-least+1) {
		items = append(items, generate(i))
	}
	return items
}

// upTo returns a slice of generated items, whose random length is in the range [0, most].
func upTo[V any](g Gen, most int, generate func() V) []V {
	return list(g, 0, most, func(int) V { return generate() })
}

func oneOrTwo[V any](g Gen, generate func() V) []V {
	return list(g, 1, 2, func(int) V { return generate() })
}

// subset returns a random subset of the values, in order. Each is kept half of the time.
func subset[V any](g Gen, values ...V) []V {
	var kept []V
	for _, value := range values {
		if g.oneInTwo() {
			kept = append(kept, value)
		}
	}
	return kept
}

// firstAndSubset returns first and a random subset of the others, so the list is never empty.
func firstAndSubset[V any](g Gen, first V, others ...V) []V {
	return append([]V{first}, subset(g, others...)...)
}

func numbered(prefix string, i int) string { return prefix + "-" + strconv.Itoa(i) }
