package candidate

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// FaultBudget says which faults to inject into the candidates: how far their caches lag, and how many conflicts, server errors and restarts
// they suffer.
type FaultBudget struct {
	CacheLag                          time.Duration
	Conflicts, ServerErrors, Restarts int
}

// Faults picks at random which of the candidates' writes fail or are followed by a restart, until the counts in a FaultBudget are used up.
// The zero value injects no faults.
type Faults struct {
	mu     sync.Mutex
	left   FaultBudget
	random *rand.Rand
}

// Set sets how many faults are still to be injected, and seeds the choice of writes that they hit.
func (f *Faults) Set(budget FaultBudget, seed uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left, f.random = budget, rand.New(rand.NewPCG(seed, 0xfa017))
}

func (f *Faults) cacheLag() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.left.CacheLag
}

// injectedError returns the error with which to answer a write, or nil to let the write through.
func (f *Faults) injectedError(method string) *apierrors.StatusError {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case method == http.MethodPut && f.spend(&f.left.Conflicts):
		return apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the object has been modified (an injected fault)"))
	case f.spend(&f.left.ServerErrors):
		return apierrors.NewInternalError(errors.New("an injected fault"))
	}
	return nil
}

// shouldCrash reports whether to kill the candidate right after its current write.
func (f *Faults) shouldCrash() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.spend(&f.left.Restarts)
}

// spend decides at random whether to inject a fault into this write, and if so decrements *left, the number of faults remaining. The
// chance is two in three, so that an operator with few writes is still hit, but not always on the same write.
func (f *Faults) spend(left *int) bool {
	if *left == 0 || f.random.IntN(3) == 0 {
		return false
	}
	*left--
	return true
}
