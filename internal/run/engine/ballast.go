package engine

import "sync"

// ballast is an unused allocation that makes Go's garbage collector run less often. Without it, collection takes a fifth of a run's time,
// since a run allocates a lot on a small heap. Its pages are never written. Raising GOGC instead would waste much more memory when the heap
// is large.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 96<<20) })
