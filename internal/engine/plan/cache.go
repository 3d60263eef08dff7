package plan

import "sync"

// A cache has two generations. An entry that is not used while the young one fills is dropped.
type cache[T any] struct {
	generation int // how many entries fill one

	mu         sync.Mutex
	young, old map[string]*T
}

// has reports whether there is an entry for a key.
func (c *cache[T]) has(key []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.young[string(key)] != nil || c.old[string(key)] != nil
}

// entry returns the entry for a key, which is the zero T if that is new.
func (c *cache[T]) entry(key []byte) *T {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.young[string(key)]
	if e == nil {
		if e = c.old[string(key)]; e == nil {
			e = new(T)
		}
		if c.young == nil || len(c.young) >= c.generation {
			c.young, c.old = map[string]*T{}, c.young
		}
		c.young[string(key)] = e
	}
	return e
}
