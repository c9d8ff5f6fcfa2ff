package engine

import "sync"

// ballast is an unused allocation that makes Go's garbage collector run less often. A run has a small live heap and
// allocates a lot, so without the ballast, collecting takes a fifth of the run's time. The ballast's pages are never
// touched. Raising GOGC would help too, but would multiply a large heap, where this adds a fixed amount.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 96<<20) })
