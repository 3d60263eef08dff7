package cfamily

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// The instructions that move tiles through shared memory are PTX, since only NVIDIA's targets have them.

const sharedAddress = `"r"((unsigned)__cvta_generic_to_shared(shared))`

func (p *printer) copyAsync(in *ir.Instr) {
	function, filled := fmt.Sprint("copy_async", in.Bits), fmt.Sprint(in.Bits)
	if len(in.Args) > 2 {
		filled = fmt.Sprintf("%s ? %d : 0", name(in.Args[2]), in.Bits)
	}
	p.line("%s(%v + %s, %v + %s, %s);", p.define(function, func() string {
		cache := "ca"
		if in.Bits == 16 { // only these can pass the first level by
			cache = "cg"
		}
		return fmt.Sprintf("%s void %s(void *shared, const void *from, unsigned filled) {\n\t"+
			`asm volatile("cp.async.%s.shared.global [%%0], [%%1], %d, %%2;" :: %s, "l"(from), "r"(filled) : "memory");`+"\n}\n",
			p.Inline, function, cache, in.Bits, sharedAddress)
	}), in.Into, name(in.Args[0]), in.Buffer, name(in.Args[1]), filled)
}

func (p *printer) loadMatrices(in *ir.Instr) {
	shape := fmt.Sprint("x", in.Lanes, strings.Repeat(".trans", int(in.Bits)))
	function := "load_matrices_" + strings.ReplaceAll(shape, ".", "_")
	p.line("%s %s = %s(%v + %s);", p.typ(in.Type), name(in), p.define(function, func() string {
		results := `"=r"(r)`
		if in.Lanes > 1 {
			results = strings.Join([]string{`"=r"(r.x)`, `"=r"(r.y)`, `"=r"(r.z)`, `"=r"(r.w)`}[:in.Lanes], ", ")
		}
		return p.inline(p.typ(in.Type), function, "const void *shared", fmt.Sprintf(
			`asm volatile("ldmatrix.sync.aligned.m8n8.%s.shared.b16 {%s}, [%%%d];" : %s : %s : "memory");`,
			shape, numbered("%%%d", ",", 0, in.Lanes), in.Lanes, results, sharedAddress))
	}), in.Buffer, name(in.Args[0]))
}

// numbered formats so many numbers from the first on.
func numbered(format, separator string, first, count int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(format, first+i)
	}
	return strings.Join(list, separator)
}
