package oracle

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// WithMetadata returns a copy of a GGUF file that has more entries, each a uint32, a float32, a bool or a string.
func WithMetadata(t *testing.T, path string, metadata map[string]any) string {
	t.Helper()
	const countAt, entriesAt, alignment = 16, 24, 32
	order, entries := binary.LittleEndian, []byte(nil)
	file, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	text := func(s string) { entries = append(order.AppendUint64(entries, uint64(len(s))), s...) }
	add := func(key string, value any) {
		text(key)
		kind := slices.IndexFunc([]any{4: uint32(0), 6: float32(0), 7: false, 8: ""}, func(zero any) bool { return reflect.TypeOf(zero) == reflect.TypeOf(value) })
		entries = order.AppendUint32(entries, uint32(kind))
		if s, ok := value.(string); ok {
			text(s)
		} else if entries, err = binary.Append(entries, order, value); err != nil {
			t.Fatal(err)
		}
		file[countAt]++
	}
	for key, value := range metadata {
		add(key, value)
	}
	add(strings.Repeat("x", alignment-(len(entries)+16)%alignment), uint32(0)) // keeps the data aligned
	path = filepath.Join(t.TempDir(), "edited.gguf")
	if err := os.WriteFile(path, slices.Insert(file, entriesAt, entries...), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}
