package manifest

import (
	"crypto/sha256"
	"sync"
)

// parsedFiles is a cache, so that only the first run parses the CRDs.
var parsedFiles cache

// The cache is emptied once the sizes of its files add up to maxCacheBytes. Each file counts as at least minEntryBytes, so that the
// number of files is limited too.
const (
	maxCacheBytes = 32 << 20
	minEntryBytes = 4 << 10
)

type cache struct {
	mutex   sync.Mutex
	entries map[cacheKey]*parsedFile
	bytes   int
}

// cacheKey identifies a cached file by its name as well as its content, because the cached result has the name in its "file:line"
// locations and its errors.
type cacheKey struct {
	name string
	hash [sha256.Size]byte
}

func parseCached(name string, data []byte) (*parsedFile, error) {
	key := cacheKey{name, sha256.Sum256(data)}
	if known := parsedFiles.get(key); known != nil {
		return known, nil
	}
	fresh, err := parseFile(name, data)
	if err == nil {
		parsedFiles.put(key, fresh, len(data))
	}
	return fresh, err
}

func (c *cache) get(key cacheKey) *parsedFile {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.entries[key]
}

func (c *cache) put(key cacheKey, value *parsedFile, size int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	size = max(size, minEntryBytes)
	if c.entries == nil || c.bytes+size > maxCacheBytes {
		c.entries, c.bytes = map[cacheKey]*parsedFile{}, 0
	}
	c.entries[key] = value
	c.bytes += size
}
