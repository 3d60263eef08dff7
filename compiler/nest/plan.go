package nest

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	// WantedTasks is enough for any number of threads. Results must not depend on that number.
	WantedTasks = 64
	// LineBytes is the size of a line of a CPU's cache.
	LineBytes = 64
	// MaxBuffers is the most that nests may have between them if they are to be joined, since a GPU's kernel takes few.
	MaxBuffers = 28
	// MaxUnrolled is the most elements in a reduction that is written out.
	MaxUnrolled = 9
)

// A Plan says how a nest's loops run. It is only data: any plan gives the same results, but for the rounding of sums.
type Plan struct {
	Row   []*index.Var // the Axes that are run over from outside: by a kernel of several nests, or by the task that it stages for
	Outer []Loop       // over the other Axes, outermost first; of a Contract, those that its Tile leaves
	Inner Blocks       // over the Over variables

	// If set, the vectors of a step of Inner are added to so many running totals in turn, and not to one each.
	Chains int

	// If set, the blocks of Inner are shared out among the values of this variable, which is one of the Axes.
	Part *index.Var

	// If set, the last two Outer loops both have lanes. These values are computed along the last,
	// and transposed in registers to lie along the other, as the rest of the nest does.
	Crossed []*Value

	// On a GPU, how many threads share one step of the Outer loops, or one row; and how many there are in a group.
	Team, Threads int
	Shared        *SharedTile // what a GPU has in place of a Tile
	Run           int         // of a Merge: the length of the runs that are sorted already

	Slab    *Slab // if set, the nest shares a kernel with the others of that slab
	Tile    *Tile
	Scratch *Buffer // of a Sort: two arrays like its result
}

// A Slab is a piece of the work of several nests that goes through all of them at once. Each task takes its turns in order.
type Slab struct {
	Task []*index.Var
	Turn *index.Var
}

// Vars returns the variables that number the slabs. A nil slab has none.
func (s *Slab) Vars() []*index.Var {
	if s == nil {
		return nil
	}
	return append(slices.Clone(s.Task), s.Turn)
}

// A Loop runs over the combinations of some variables, in row-major order.
//
// A step covers Vectors vectors of Lanes positions each. A vector that would pass the end is moved
// back until it fits, so there are no partial vectors: some positions are just computed twice.
// So a loop of an open size has no more lanes than the least that it may be.
type Loop struct {
	Vars           []*index.Var
	Lanes, Vectors int
	ByTeam         bool // each thread of a team takes one of the vectors of a step
}

// NewLoop returns a loop that takes one position at a step.
func NewLoop(vars ...*index.Var) Loop { return Loop{Vars: vars, Lanes: 1, Vectors: 1} }

// Size is the number of positions.
func (l Loop) Size() size.Size { return Count(l.Vars) }

// Steps is the number of steps.
func (l Loop) Steps() size.Size { return l.Size().CeilDiv(l.Lanes * l.Vectors) }

// MeanSteps estimates the steps. An open size is taken to waste half a step, whatever its typical value happens to.
func (l Loop) MeanSteps() float64 {
	count, each := l.Size(), l.Lanes*l.Vectors
	if count.IsOpen() && !count.IsMultipleOf(each) {
		return (float64(count.Typical()) + float64(each-1)/2) / float64(each)
	}
	return float64(CeilDiv(count.Typical(), each))
}

// Start returns the first position of a vector of a step.
func (l Loop) Start(step, vector index.Expr) index.Expr {
	return step.Times(l.Vectors).Add(vector).Times(l.Lanes).Min(l.Size().Plus(-l.Lanes))
}

// Bind sets the loop's variables for a position.
func (l Loop) Bind(vars map[*index.Var]index.Expr, position index.Expr) {
	for i, digit := range position.Digits(Sizes(l.Vars)) {
		vars[l.Vars[i]] = digit
	}
}

// VarsOf returns the variables of nested loops.
func VarsOf(loops ...Loop) []*index.Var {
	var vars []*index.Var
	for _, l := range loops {
		vars = append(vars, l.Vars...)
	}
	return vars
}

// Steps is the number of steps that nested loops take.
func Steps(loops []Loop) size.Size {
	steps := size.Of(1)
	for _, l := range loops {
		steps = steps.Mul(l.Steps())
	}
	return steps
}

// Blocks cuts nested loops into numbered blocks. A block takes one step of each loop before Cut,
// up to Size steps of that one, and all of those after it.
type Blocks struct {
	Loops     []Loop
	Cut, Size int
}

// NewBlocks cuts loops into blocks of about equal size and at most the given number of steps.
func NewBlocks(loops []Loop, steps int) Blocks {
	if len(loops) == 0 {
		loops = []Loop{NewLoop()}
	}
	cut := len(loops) - 1
	for ; cut > 0 && loops[cut].Steps().Typical() <= steps; cut-- {
		steps /= loops[cut].Steps().Typical()
	}
	most := loops[cut].Steps().Most()
	return Blocks{loops, cut, CeilDiv(most, CeilDiv(most, max(steps, 1)))}
}

// Counts returns the digits of a block's number: the steps of each loop before Cut, then the pieces of that one.
func (b Blocks) Counts() []size.Size {
	var counts []size.Size
	for _, l := range b.Loops[:b.Cut] {
		counts = append(counts, l.Steps())
	}
	return append(counts, b.Loops[b.Cut].Steps().CeilDiv(b.Size))
}

// Count is the number of blocks.
func (b Blocks) Count() size.Size { return size.Product(b.Counts()) }

// A Tile is the block of a Contract's results that is summed in registers. At each step of the sum,
// an element of the first factor for each row is multiplied by a vector of the second for each column.
type Tile struct {
	// Rows has the rows of a tile as its Lanes, though they are not a vector. Columns has its vectors.
	Rows, Columns Loop
	// A factor may be loaded from a packed copy, by these in place of the variables of Rows or Columns.
	Number, Row, Panel, Vector, Lane *index.Var
	// If set, this makes the part of that copy which a task needs, in a local buffer. Its Row says which part.
	Stage *Nest

	TailLanes   int  // of the elementwise work after the sum, which may be on wider types
	Stack       int  // how many tiles of one panel a task does, reusing each block of the panel
	PanelsFirst bool // tasks finish with a panel before going on to the next
}

// A SharedTile is the block of a Contract's results that a group of threads sums. At each step of
// the sum, the group copies Terms.Lanes terms of both factors to shared memory, and each thread sums its own results from there.
type SharedTile struct {
	Sides [2]Side // the rows, which go with the first factor, and the columns
	Terms Loop
	// If set, this does the sums. Then what the Sides count are not threads and vectors, but warps and the unit's matrices.
	Unit *ir.MatrixUnit
}

// A Side is the rows or the columns of a SharedTile. Each of Threads threads has Each vectors of them.
type Side struct {
	Loop
	Threads, Each int
	AlongTerms    bool // the factor is nearer to contiguous along the terms than along this side
	CopyLanes     int  // how many neighbouring words a thread copies at once
}

// Width is how many positions a tile covers on this side.
func (s Side) Width() int { return s.Threads * s.Each * s.Lanes }

// Tiles is how many tiles it takes to cover this side.
func (s Side) Tiles() size.Size { return s.Size().CeilDiv(s.Width()) }

// CeilDiv returns a/b, rounded up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }
