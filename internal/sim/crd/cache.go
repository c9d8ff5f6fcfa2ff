package crd

import (
	"crypto/sha256"
	"fmt"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/utils/lru"
)

// cacheSize is how many compiled schemas and validation results are cached. It leaves ample room even for an operator with many CRDs.
const cacheSize = 512

// cache holds compiled CRD schemas and validation results, which are slow to compute, for all runs in the process. Its values must hold no
// channels or timers, since testing/synctest, which gives each run its virtual time, forbids sharing those between runs.
var cache = sync.OnceValue(func() *lru.Cache { return lru.New(cacheSize) })

type specDigest [sha256.Size]byte

func digestOf(spec *apiextensionsv1.CustomResourceDefinitionSpec) (specDigest, error) {
	content, err := spec.Marshal()
	if err != nil {
		return specDigest{}, fmt.Errorf("encoding the CRD's spec: %w", err)
	}
	return sha256.Sum256(content), nil
}

// cached returns the cached value for a key, and calls compute if there is none. It takes
// no lock around compute, so concurrent callers may each compute the value.
func cached[K comparable, V any](key K, compute func() V) V {
	if value, ok := cache().Get(key); ok {
		return value.(V)
	}
	value := compute()
	cache().Add(key, value)
	return value
}
