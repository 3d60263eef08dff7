package ir

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// A Hash tells kernels apart.
type Hash [sha256.Size]byte

// Hash returns a hash of all that the kernel's listing shows. The first call must not be made at the same time as another.
func (k *Kernel) Hash() Hash {
	if k.hash != (Hash{}) {
		return k.hash
	}
	key := append(make([]byte, 0, 16*k.NumVals), k.Name...)
	add := func(numbers ...int) {
		for _, n := range numbers {
			key = binary.AppendVarint(key, int64(n))
		}
	}
	add(0, k.Tasks, k.Threads, len(k.Params), len(k.Locals))
	for _, b := range slices.Concat(k.Params, k.Locals) {
		add(b.Size, int(b.Elem), flag(b.Written), flag(b.Shared))
	}
	Walk(k.Body, func(in *Instr) {
		add(int(in.Op), int(in.Kind), in.Lanes, int(in.Bits), len(in.Args), len(in.Body), flag(in.Cold), flag(in.Words))
		for _, arg := range in.Args {
			add(arg.ID)
		}
		if in.Buffer != nil {
			add(in.Buffer.Index, flag(in.Buffer.Local), in.Stride, flag(in.Aligned))
		}
		if in.Into != nil {
			add(in.Into.Index)
		}
		if in.Unit != nil {
			key = append(append(key, in.Unit.Name...), 0)
		}
	})
	k.hash = sha256.Sum256(key)
	return k.hash
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
