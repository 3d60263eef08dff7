package ir

import (
	"math"
	"slices"
)

// A Builder writes a kernel. It makes each pure value once, and outside every loop that it does not depend on.
type Builder struct {
	Target Target
	Cold   bool // marks the loops that are written while it is set
	kernel *Kernel
	open   []*block // the kernel's body, then the loops around the place of writing
	sealed map[*Buffer]int
	leaves map[leaf]*Instr
	count  int32
}

type block struct{ body []*Instr }

// A leaf is a value without operands.
type leaf struct {
	op   Op
	typ  Type
	bits uint64
}

// NewBuilder starts a kernel.
func NewBuilder(name string, target Target) *Builder {
	return &Builder{Target: target, kernel: &Kernel{Name: name}, open: []*block{{}}, sealed: map[*Buffer]int{}, leaves: map[leaf]*Instr{}}
}

// Finish returns the kernel, without the values that nothing uses.
func (b *Builder) Finish(work int) *Kernel {
	k := b.kernel
	k.Work, k.Body = work, prune(b.open[0].body)
	Walk(k.Body, func(in *Instr) {
		in.ID = k.NumVals
		k.NumVals++
	})
	return k
}

func prune(body []*Instr) []*Instr {
	start := len(body)
	for i := len(body) - 1; i >= 0; i-- {
		in := body[i]
		if in.Body = prune(in.Body); !in.used && len(in.Body) == 0 && !slices.Contains([]Op{Store, Prefetch, Set, Barrier, MatrixMulAdd, CopyAsync, CommitCopies, AwaitCopies, KeepOrder}, in.Op) {
			continue
		}
		for _, arg := range in.Args {
			arg.used = true
		}
		start--
		body[start] = in
	}
	return body[start:]
}

// Declare adds a parameter or a local buffer.
func (b *Builder) Declare(buffer Buffer) *Buffer {
	list := &b.kernel.Params
	if buffer.Local {
		list = &b.kernel.Locals
	}
	buffer.Index = len(*list)
	*list = append(*list, &buffer)
	return &buffer
}

// Locals returns the local buffers that have been declared so far.
func (b *Builder) Locals() []*Buffer { return b.kernel.Locals }

// Seal promises that the loop now open stores no more to a buffer, so that loads of it can leave inner loops.
func (b *Builder) Seal(buffer *Buffer) { b.sealed[buffer] = len(b.open) - 1 }

// Depth is how many loops enclose a value.
func (in *Instr) Depth() int { return in.depth }

// here puts an instruction at the place of writing.
func (b *Builder) here(in Instr, args ...*Instr) *Instr {
	in.depth = len(b.open) - 1
	return b.add(in, args)
}

func (b *Builder) add(in Instr, args []*Instr) *Instr {
	made := &struct {
		Instr
		args [3]*Instr
	}{Instr: in}
	b.count++
	made.Args, made.block, made.number = append(made.args[:0], args...), b.open[in.depth], b.count
	made.block.body = append(made.block.body, &made.Instr)
	return &made.Instr
}

// pure puts an instruction as far out as its operands and its preset depth allow, unless it is there already.
// Each is listed with its newest operand, which has few others, and that is quicker to look through than a map.
func (b *Builder) pure(in Instr, args ...*Instr) *Instr {
	if len(args) == 0 {
		key := leaf{in.Op, in.Type, in.Bits}
		if b.leaves[key] == nil {
			b.leaves[key] = b.add(in, nil)
		}
		return b.leaves[key]
	}
	newest := args[0]
	for _, arg := range args {
		if in.depth = max(in.depth, arg.depth); arg.number > newest.number {
			newest = arg
		}
	}
	for user := newest.users; user != nil; user = user.nextUser {
		if user.Op == in.Op && slices.Equal(user.Args, args) && user.Type == in.Type && user.Bits == in.Bits &&
			user.Buffer == in.Buffer && user.Stride == in.Stride && user.Words == in.Words && user.block == b.open[in.depth] {
			return user
		}
	}
	made := b.add(in, args)
	made.nextUser, newest.users = newest.users, made
	return made
}

// Bits returns a scalar constant with the given bits.
func (b *Builder) Bits(kind Kind, bits uint64) *Instr {
	if kind.Size() == 4 {
		bits = uint64(uint32(bits))
	}
	return b.pure(Instr{Op: Const, Type: Type{kind, 1}, Bits: bits})
}

// Int returns a scalar integer or Bool constant.
func (b *Builder) Int(kind Kind, x int) *Instr { return b.Bits(kind, uint64(x)) }

// Float returns a scalar float constant.
func (b *Builder) Float(kind Kind, x float64) *Instr {
	if kind == F32 {
		return b.Bits(kind, uint64(math.Float32bits(float32(x))))
	}
	return b.Bits(kind, math.Float64bits(x))
}

// Ramp returns the I32 number of each lane.
func (b *Builder) Ramp(lanes int) *Instr { return b.pure(Instr{Op: Ramp, Type: Type{I32, lanes}}) }

// Splat returns x in the given number of lanes, if it does not have them already.
func (b *Builder) Splat(x *Instr, lanes int) *Instr {
	switch {
	case x.Lanes == lanes:
		return x
	case x.Op == Const:
		return b.pure(Instr{Op: Const, Type: Type{x.Kind, lanes}, Bits: x.Bits})
	}
	return b.pure(Instr{Op: Splat, Type: Type{x.Kind, lanes}}, x)
}

// Lane returns one lane of x.
func (b *Builder) Lane(x *Instr, lane int) *Instr {
	if x.Lanes == 1 {
		return x
	}
	return b.pure(Instr{Op: Extract, Type: Type{x.Kind, 1}, Bits: uint64(lane)}, x)
}

// Join returns a vector of scalars. It is for a GPU's kernels, which go through Scalarize.
func (b *Builder) Join(lanes []*Instr) *Instr {
	return b.here(Instr{Op: Join, Type: Type{lanes[0].Kind, len(lanes)}}, lanes...)
}

// Fold combines the lanes of x into a scalar, half with half.
func (b *Builder) Fold(x *Instr, combine func(x, y *Instr) *Instr) *Instr {
	for x.Lanes > 1 {
		half := Instr{Op: Extract, Type: Type{x.Kind, x.Lanes / 2}}
		low := b.pure(half, x)
		half.Bits = uint64(half.Lanes)
		x = combine(low, b.pure(half, x))
	}
	return x
}

// Transpose returns the columns of a square whose rows are vectors.
func (b *Builder) Transpose(rows []*Instr) []*Instr { return b.Interleave(rows, len(rows)) }

// Interleave returns the first lanes of all the rows, then their second lanes and so on, in as many vectors. The count of rows is a power of two.
func (b *Builder) Interleave(rows []*Instr, lanes int) []*Instr {
	size := len(rows)
	for round := 1; round < size; round *= 2 {
		zipped := make([]*Instr, size)
		for i := range zipped {
			args := []*Instr{b.Splat(rows[i/2], lanes), b.Splat(rows[(i+size)/2], lanes)}
			zipped[i] = b.pure(Instr{Op: Zip, Type: args[0].Type, Bits: uint64(i % 2 * lanes / 2)}, args...)
		}
		rows = zipped
	}
	return rows
}

// Greatest returns the greatest lane of an integer.
func (b *Builder) Greatest(x *Instr) *Instr {
	return b.Fold(x, func(x, y *Instr) *Instr { return b.Do(Max, x, y) })
}

// Convert returns the value of x as another kind.
func (b *Builder) Convert(x *Instr, to Kind) *Instr { return b.retype(Convert, x, to) }

// Bitcast returns the bits of x as another kind.
func (b *Builder) Bitcast(x *Instr, to Kind) *Instr { return b.retype(Bitcast, x, to) }

// Widen returns the value of a Float16's bits, if the target can.
func (b *Builder) Widen(x *Instr) *Instr { return b.retype(Widen, x, F32) }

// Narrow returns the word that holds two F32s as Float16s or BFloat16s, if the target can.
func (b *Builder) Narrow(low, high *Instr, to Input) *Instr {
	lanes := lanesOf(low, high)
	return b.pure(Instr{Op: Narrow, Type: Type{U32, lanes}, Bits: uint64(to)}, b.Splat(low, lanes), b.Splat(high, lanes))
}

func (b *Builder) retype(op Op, x *Instr, to Kind) *Instr {
	if x.Kind == to {
		return x
	}
	if x.Op == Const && x.Lanes == 1 && x.Bits < 1<<31 && !x.Kind.IsFloat() && !to.IsFloat() {
		return b.Bits(to, x.Bits)
	}
	return b.pure(Instr{Op: op, Type: Type{to, x.Lanes}}, x)
}

// Do applies an op from Sqrt to MulAdd, or a PairMulAdd. Scalar operands are splat to match any vector ones.
func (b *Builder) Do(op Op, args ...*Instr) *Instr {
	if simpler := simplify(op, args); simpler != nil {
		return simpler
	}
	if folded := b.fold(op, args); folded != nil {
		return folded
	}
	in := Instr{Op: op, Type: Type{args[len(args)-1].Kind, lanesOf(args...)}}
	if op == Less || op == LessEq || op == Equal {
		in.Kind = Bool
	}
	splat := make([]*Instr, 0, 3)
	for i, arg := range args {
		if op != Select || i > 0 {
			arg = b.Splat(arg, in.Lanes)
		}
		splat = append(splat, arg)
	}
	return b.pure(in, splat...)
}

// Dot adds the products of the bytes of x and y to a sum. Those of x are at most largest, or signed if that is 0.
func (b *Builder) Dot(x, y, sum *Instr, largest uint64) *Instr {
	lanes := lanesOf(x, y, sum)
	return b.pure(Instr{Op: Dot, Type: Type{I32, lanes}, Bits: largest}, b.Splat(x, lanes), b.Splat(y, lanes), b.Splat(sum, lanes))
}

func lanesOf(values ...*Instr) int {
	lanes := 1
	for _, v := range values {
		if v != nil {
			lanes = max(lanes, v.Lanes)
		}
	}
	return lanes
}

// simplify returns the operand that is the result, if there plainly is one.
func simplify(op Op, args []*Instr) *Instr {
	is := func(x *Instr, bits uint64) bool { return x.Op == Const && x.Bits == bits && !x.Kind.IsFloat() }
	switch {
	case op == Select && is(args[0], 1):
		return args[1]
	case op == Select && is(args[0], 0):
		return args[2]
	case op == Add && is(args[0], 0):
		return args[1]
	case (op == Add || op == Shl || op == Shr) && is(args[1], 0), (op == Mul || op == Div) && is(args[1], 1):
		return args[0]
	}
	return nil
}

// An Address says which elements a load or store touches.
type Address struct {
	Buffer  *Buffer
	Index   *Instr
	Lanes   int // at least; a vector Index or Mask, or a vector to store, may bring more
	Stride  int // between lanes, if Index is a scalar
	Aligned bool
	Mask    *Instr // or nil
	Words   bool   // see Instr
}

// access returns a load or a store, and its operands after the given ones.
func (a Address) access(op Op, args []*Instr) (Instr, []*Instr) {
	if args = append(args, a.Index); a.Mask != nil {
		args = append(args, a.Mask)
	}
	in := Instr{Op: op, Buffer: a.Buffer, Stride: a.Stride, Aligned: a.Aligned && !a.Words, Words: a.Words}
	in.Type = Type{in.Elem().Wide(), max(a.Lanes, lanesOf(args...))}
	return in, args
}

// Load reads memory.
func (b *Builder) Load(a Address) *Instr {
	in, args := a.access(Load, make([]*Instr, 0, 2))
	depth, sealed := b.sealed[a.Buffer]
	if a.Buffer.Written && !sealed {
		return b.here(in, args...)
	}
	in.depth = depth
	return b.pure(in, args...)
}

// Store writes memory.
func (b *Builder) Store(a Address, value *Instr) {
	in, args := a.access(Store, append(make([]*Instr, 0, 3), value))
	args[0] = b.Splat(value, in.Lanes)
	b.here(in, args...)
}

// Prefetch asks for an element of a buffer to be brought into the cache, if the target can do that.
func (b *Builder) Prefetch(buffer *Buffer, index *Instr) {
	if b.Target.Prefetches {
		b.here(Instr{Op: Prefetch, Type: Type{buffer.Elem.Wide(), 1}, Buffer: buffer}, index)
	}
}

// Var returns a mutable value.
func (b *Builder) Var(start *Instr) *Instr {
	return b.here(Instr{Op: Var, Type: start.Type}, start)
}

// Get returns the value that v has at the place of writing.
func (b *Builder) Get(v *Instr) *Instr {
	return b.here(Instr{Op: Get, Type: v.Type}, v)
}

// Set changes v.
func (b *Builder) Set(v, value *Instr) {
	b.here(Instr{Op: Set, Type: v.Type}, v, b.Splat(value, v.Lanes))
}

// Loop repeats what body writes, for the integers from start up to but not including end.
func (b *Builder) Loop(start, end *Instr, body func(i *Instr)) {
	kind := max(start.Kind, end.Kind)
	b.loop(&Instr{Op: Loop, Type: Type{kind, 1}, Cold: b.Cold, Args: []*Instr{b.Convert(start, kind), b.Convert(end, kind)}}, body)
}

// Tasks writes the kernel's loop over its tasks, each of which has the given number of threads.
func (b *Builder) Tasks(count, threads int, body func(task *Instr)) {
	b.kernel.Tasks, b.kernel.Threads = count, threads
	kind := I64
	if threads > 0 && count < 1<<30 {
		kind = I32
	}
	b.loop(&Instr{Op: Tasks, Type: Type{kind, 1}}, body)
}

// Thread returns the number of the thread within its task.
func (b *Builder) Thread() *Instr { return b.pure(Instr{Op: Thread, Type: Type{I32, 1}}) }

// Shuffle returns the scalar x of the thread whose number differs from this one's in the given bits.
func (b *Builder) Shuffle(x *Instr, bits int) *Instr {
	return b.here(Instr{Op: Shuffle, Type: x.Type, Bits: uint64(bits)}, x)
}

// Barrier makes the threads of a task wait for one another.
func (b *Builder) Barrier() { b.here(Instr{Op: Barrier, Type: Type{I32, 1}}) }

func (b *Builder) loop(in *Instr, body func(i *Instr)) {
	outer := len(b.open) - 1
	b.count++
	in.depth, in.number = outer+1, b.count
	b.open = append(b.open, &block{})
	body(in)
	in.Body, b.open = b.open[in.depth].body, b.open[:in.depth]
	b.open[outer].body = append(b.open[outer].body, in)
}
