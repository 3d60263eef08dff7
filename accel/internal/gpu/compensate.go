package gpu

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Compensate returns a scalarized kernel in which any F32 MulAdd may be rounded twice, for a device that has no fused one.
// Those that are left are the steps of running sums and polynomials. The others, on whose exactness
// exp, sin and the like depend, are written out so as to keep what the roundings lose.
func Compensate(k *ir.Kernel) *ir.Kernel {
	rewritten := *k
	r := &rewriter{kernel: &rewritten, uses: map[*ir.Instr]int{}, copies: map[*ir.Instr]*ir.Instr{}}
	ir.Walk(k.Body, func(in *ir.Instr) {
		for _, arg := range in.Args {
			r.uses[arg]++
		}
	})
	rewritten.Body = r.copy(k.Body)
	return &rewritten
}

type rewriter struct {
	kernel *ir.Kernel
	uses   map[*ir.Instr]int
	copies map[*ir.Instr]*ir.Instr
	body   []*ir.Instr // that is being written
}

func (r *rewriter) copy(body []*ir.Instr) []*ir.Instr {
	outer := r.body
	defer func() { r.body = outer }()
	r.body = nil
	for _, in := range body {
		c := new(*in)
		c.Args = make([]*ir.Instr, len(in.Args))
		for i, arg := range in.Args {
			c.Args[i] = r.copies[arg]
		}
		if in.Op == ir.MulAdd && in.Kind == ir.F32 && in.Args[2].Op != ir.Const && !r.isSum(in.Args[2]) {
			r.copies[in] = r.mulAdd(c.Args[0], c.Args[1], c.Args[2])
			continue
		}
		r.copies[in], r.body = c, append(r.body, c)
		c.Body = r.copy(in.Body)
	}
	return r.body
}

// isSum reports whether x is a variable, perhaps with some terms added, that is only being added to.
func (r *rewriter) isSum(x *ir.Instr) bool {
	return r.uses[x] == 1 && (x.Op == ir.Get || x.Op == ir.MulAdd && r.isSum(x.Args[2]))
}

func (r *rewriter) emit(op ir.Op, kind ir.Kind, args ...*ir.Instr) *ir.Instr {
	in := &ir.Instr{Op: op, Type: ir.Type{Kind: kind, Lanes: 1}, ID: r.kernel.NumVals, Args: args}
	r.kernel.NumVals++
	r.body = append(r.body, in)
	return in
}

func (r *rewriter) do(op ir.Op, x, y *ir.Instr) *ir.Instr { return r.emit(op, x.Kind, x, y) }

func (r *rewriter) constant(bits uint32) *ir.Instr {
	in := r.emit(ir.Const, ir.U32)
	in.Bits = uint64(bits)
	return in
}

func (r *rewriter) masked(x *ir.Instr, mask uint32) *ir.Instr {
	return r.do(ir.And, r.emit(ir.Bitcast, ir.U32, x), r.constant(mask))
}

// halves splits a number into two of 12 bits, whose products are exact.
func (r *rewriter) halves(x *ir.Instr) [2]*ir.Instr {
	high := r.emit(ir.Bitcast, ir.F32, r.masked(x, 0xfffff000))
	return [2]*ir.Instr{high, r.do(ir.Sub, x, high)}
}

// mulAdd returns a*b + c, with the errors of the product (after Dekker) and the sum (after Knuth) added back.
func (r *rewriter) mulAdd(a, b, c *ir.Instr) *ir.Instr {
	product, as, bs := r.do(ir.Mul, a, b), r.halves(a), r.halves(b)
	lost := r.do(ir.Sub, r.do(ir.Mul, as[0], bs[0]), product)
	for _, pair := range [][2]int{{0, 1}, {1, 0}, {1, 1}} {
		lost = r.do(ir.Add, lost, r.do(ir.Mul, as[pair[0]], bs[pair[1]]))
	}
	sum := r.do(ir.Add, product, c)
	added := r.do(ir.Sub, sum, product)
	lost = r.do(ir.Add, lost, r.do(ir.Add, r.do(ir.Sub, product, r.do(ir.Sub, sum, added)), r.do(ir.Sub, c, added)))
	// An error that is not finite means nothing, and one of zero could change the sign of a zero.
	infinity := math.Float32bits(float32(math.Inf(1)))
	counts := r.emit(ir.Less, ir.Bool, r.do(ir.Sub, r.masked(lost, math.MaxInt32), r.constant(1)), r.constant(infinity-1))
	return r.emit(ir.Select, ir.F32, counts, r.do(ir.Add, sum, lost), sum)
}
