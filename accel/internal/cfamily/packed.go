package cfamily

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// isPacked reports whether an instruction is a GPU's access to a vector of narrow elements. Those go in 32-bit
// words, the first in the low bits, and the value of such a load is its words.
func (p *printer) isPacked(in *ir.Instr) bool {
	return p.Join != "" && (in.Op == ir.Load || in.Op == ir.Store) && in.Lanes > 1 && in.Buffer.Elem.Size() < 4
}

func wordsOf(access *ir.Instr) ir.Type {
	return ir.Type{Kind: ir.U32, Lanes: access.Lanes * access.Buffer.Elem.Size() / 4}
}

func field(vector *ir.Instr, i int) string { return name(vector) + "." + "xyzw"[i:][:1] }

// extract returns a lane of a GPU's vector.
func (p *printer) extract(vector *ir.Instr, lane int) string {
	if !p.isPacked(vector) {
		return field(vector, lane)
	}
	word, bit := name(vector), 8*lane*vector.Buffer.Elem.Size()
	if wordsOf(vector).Lanes > 1 {
		word = field(vector, bit/32)
	}
	return fmt.Sprintf("(%s)(%s >> %d)", p.scalar(vector.Buffer.Elem), word, bit%32)
}

// pack returns the words in which a store puts a vector.
func (p *printer) pack(store, vector *ir.Instr) string {
	bits, words := 8*store.Buffer.Elem.Size(), make([]string, wordsOf(store).Lanes)
	for i := range words {
		if bits == 16 && vector.Op == ir.Join {
			if low, high := vector.Args[2*i], vector.Args[2*i+1]; low.Op == ir.Narrow && high.Op == ir.Narrow && low.Bits == high.Bits {
				words[i] = fmt.Sprintf("%s(%s, %s)", p.narrow(ir.Input(low.Bits)), name(low.Args[0]), name(high.Args[0])) // both at once
				continue
			}
		}
		parts := make([]string, 32/bits)
		for j := range parts {
			parts[j] = fmt.Sprintf("((unsigned)%s & %#xu) << %d", field(vector, i*len(parts)+j), 1<<bits-1, j*bits)
		}
		words[i] = strings.Join(parts, " | ")
	}
	if len(words) == 1 {
		return words[0]
	}
	return fmt.Sprintf(p.Join, p.typ(wordsOf(store)), strings.Join(words, ", "))
}
