package cpu

import "github.com/tinyrepl/tinyrepl/accel"

// Lend returns spans by which a launch on a CPU works on the caller's own memory.
func Lend(memory ...[]byte) []accel.Span {
	blocks, spans := make([]block, len(memory)), make([]accel.Span, len(memory))
	for i, data := range memory {
		blocks[i].data, spans[i] = data, accel.Span{Block: &blocks[i], Size: len(data)}
	}
	return spans
}
