// Package recent remembers the latest entries of a map, in bounded memory.
package recent

// Map keeps at least the Size entries that were put last, and at most twice as many.
// It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	Size       int
	young, old map[K]V
}

// Get returns the value under a key.
func (m *Map[K, V]) Get(key K) (V, bool) {
	if v, ok := m.young[key]; ok {
		return v, true
	}
	v, ok := m.old[key]
	return v, ok
}

// Put sets the value under a key.
func (m *Map[K, V]) Put(key K, value V) {
	if _, has := m.young[key]; !has && (m.young == nil || len(m.young) >= m.Size) {
		m.young, m.old = map[K]V{}, m.young
	}
	m.young[key] = value
}

// Delete forgets a key.
func (m *Map[K, V]) Delete(key K) {
	delete(m.young, key)
	delete(m.old, key)
}
