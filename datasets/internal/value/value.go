// Package value has what the readers of records share: the Go form of a list, and the memory that a value takes.
package value

// RecordBytes is about what a map with a few keys takes.
const RecordBytes = 320

// List returns a slice of the elements' own type if they share one, taking whole numbers among fractions as fractions.
// It has no spare capacity, so that appending to it never writes to shared memory.
func List(elements []any) any {
	if len(elements) == 0 {
		return []any{}
	}
	switch elements[0].(type) {
	case bool:
		return all[bool](elements)
	case string:
		return all[string](elements)
	case float32:
		return all[float32](elements)
	case int:
		if ints, ok := all[int](elements).([]int); ok {
			return ints
		}
	}
	var floats []float64
	for _, element := range elements {
		if x, ok := element.(float64); ok {
			floats = append(floats, x)
		} else if n, ok := element.(int); ok {
			floats = append(floats, float64(n))
		} else {
			return elements[:len(elements):len(elements)]
		}
	}
	return floats[:len(floats):len(floats)]
}

func all[T any](elements []any) any {
	typed := make([]T, len(elements))
	for i, element := range elements {
		var ok bool
		if typed[i], ok = element.(T); !ok {
			return elements[:len(elements):len(elements)]
		}
	}
	return typed
}

// Bytes returns about how much memory a value from a file takes.
func Bytes(v any) int {
	const header = 24
	n := header
	switch v := v.(type) {
	case string:
		n += len(v)
	case []byte:
		n += len(v)
	case []bool:
		n += len(v)
	case []float32:
		n += 4 * len(v)
	case []float64:
		n += 8 * len(v)
	case []int:
		n += 8 * len(v)
	case []string:
		for _, s := range v {
			n += header + len(s)
		}
	case []any:
		for _, element := range v {
			n += Bytes(element)
		}
	case map[string]any:
		n += RecordBytes
		for _, field := range v {
			n += Bytes(field)
		}
	}
	return n
}
