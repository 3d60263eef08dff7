package tune

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// How long a candidate is timed for. Its time is its least, since noise only adds.
const (
	minRuns, maxRuns = 3, 30
	timedFor         = 10 * time.Millisecond
	hopeless         = 1.5                   // times the slowest of a full beam, at which the timing stops early
	coldFor          = 50 * time.Millisecond // what a first run may lose to cold memory and sleeping threads
)

// A bench runs the candidates of a piece on scratch buffers.
type bench struct {
	Tuner
	piece   *compiler.Piece
	scratch []accel.Span // the inputs, the outputs, then enough for any candidate's intermediates so far
	want    [][]byte     // the untuned outputs
}

// newBench makes up inputs, and runs and times the untuned piece. The caller must free the bench in any case.
func newBench(t Tuner, piece *compiler.Piece, untuned *candidate) (*bench, error) {
	b := &bench{Tuner: t, piece: piece}
	if err := cmp.Or(b.compile([]*candidate{untuned}), b.reserve(untuned)); err != nil {
		return b, err
	}
	for i, in := range piece.Inputs {
		if err := b.Device.Write(b.scratch[i], func(data []byte) error { return makeUp(data, in, i) }); err != nil {
			return b, err
		}
	}
	err := b.results(untuned, func(_ int, data []byte) error {
		b.want = append(b.want, slices.Clone(data))
		return nil
	})
	if err != nil {
		return b, err
	}
	return b, b.measure(untuned, math.MaxInt64)
}

func (b *bench) free() {
	for _, span := range b.scratch {
		if span.Block != nil {
			b.Device.Free(span.Block)
		}
	}
}

// try adds candidates to a beam, and returns the fastest of them all, in order.
func (b *bench) try(fresh, beam []*candidate) []*candidate {
	if len(fresh) > 0 && b.compile(fresh) != nil {
		// Some may ask for more than the device has, which only its compiler can tell.
		fresh = slices.DeleteFunc(fresh, func(c *candidate) bool { return b.compile([]*candidate{c}) != nil })
	}
	for _, c := range beam {
		_ = b.measure(c, math.MaxInt64) // again, so that all are compared under the same load; a failure leaves it last
	}
	for _, c := range fresh {
		limit := time.Duration(math.MaxInt64)
		if len(beam) >= b.Width {
			limit = beam[len(beam)-1].time
		}
		if b.reserve(c) != nil || b.measure(c, limit) != nil || c.time >= limit {
			continue
		}
		if err := b.results(c, func(i int, data []byte) error { return compare(data, b.want[i], b.piece.Outputs[i].DType) }); err != nil {
			b.Warn("TINY_BEAM: dropped a plan of %s, with the choices %v: %v", c.name(), c.choices, err)
			continue
		}
		beam = fastest(append(beam, c), b.Width)
	}
	return fastest(beam, b.Width)
}

func fastest(all []*candidate, count int) []*candidate {
	slices.SortStableFunc(all, func(x, y *candidate) int { return cmp.Compare(x.time, y.time) })
	return all[:min(len(all), count)]
}

// compile compiles candidates all at once, which a device does on all the cores.
func (b *bench) compile(candidates []*candidate) error {
	var kernels []*ir.Kernel
	for _, c := range candidates {
		for _, s := range c.program.Steps {
			kernels = append(kernels, s.Kernel)
		}
	}
	codes, err := b.Device.Compile(kernels)
	if err != nil {
		return err
	}
	for _, c := range candidates {
		c.codes, codes = codes[:len(c.program.Steps)], codes[len(c.program.Steps):]
	}
	return nil
}

// reserve makes the scratch buffers enough for a candidate.
func (b *bench) reserve(c *candidate) error {
	for i, buffer := range c.program.Buffers {
		if i == len(b.scratch) {
			b.scratch = append(b.scratch, accel.Span{})
		}
		if old := b.scratch[i]; old.Block == nil || old.Size < buffer.Bytes.Fixed() {
			block, err := b.Device.Alloc((buffer.Bytes.Fixed() + 63) &^ 63)
			if err != nil {
				return err
			}
			if b.scratch[i] = (accel.Span{Block: block, Size: buffer.Bytes.Fixed()}); old.Block != nil {
				b.Device.Free(old.Block)
			}
		}
	}
	return nil
}

// run runs a candidate, and returns the time of the steps that are not constant. Only a first run does those too.
func (b *bench) run(c *candidate, first bool) (total time.Duration, _ error) {
	for i, s := range c.program.Steps {
		if c.constant[i] && !first {
			continue
		}
		launch := accel.Launch{Code: c.codes[i]}
		for _, arg := range s.Args {
			launch.Args = append(launch.Args, accel.Span{Block: b.scratch[arg].Block, Size: c.program.Buffers[arg].Bytes.Fixed()})
		}
		took, err := b.Time(launch)
		if err != nil {
			return 0, err
		}
		if !c.constant[i] {
			total += took
		}
	}
	return total, nil
}

// measure times a candidate, but gives up as soon as it is far over a limit.
func (b *bench) measure(c *candidate, limit time.Duration) error {
	c.time = math.MaxInt64
	spent, allowance := time.Duration(0), coldFor
	for runs := 0; runs < minRuns || runs < maxRuns && spent < timedFor; runs++ {
		took, err := b.run(c, runs == 0)
		if err != nil {
			return err
		}
		if c.time, spent = min(c.time, took), spent+took; float64(c.time-allowance) > hopeless*float64(limit) {
			break
		}
		allowance = 0
	}
	return nil
}

// race times two candidates afresh and in turns, since the winner of many has had luck on its side.
func (b *bench) race(x, y *candidate) error {
	var times [2][]time.Duration
	for range 5 {
		if err := errors.Join(b.measure(x, math.MaxInt64), b.measure(y, math.MaxInt64)); err != nil {
			return err
		}
		times[0], times[1] = append(times[0], x.time), append(times[1], y.time)
	}
	x.time, y.time = slices.Min(times[0]), slices.Min(times[1])
	return nil
}

// results runs a candidate and shows use each output. Whatever it fails to write is left with all its bits set, which makes a float NaN.
func (b *bench) results(c *candidate, use func(output int, data []byte) error) error {
	written := b.scratch[len(b.piece.Inputs):len(c.program.Buffers)]
	for _, span := range written {
		if err := b.Device.Write(span, spoil); err != nil {
			return err
		}
	}
	if _, err := b.run(c, true); err != nil {
		return err
	}
	for i := range b.piece.Outputs {
		if err := b.Device.Read(written[i], func(data []byte) error { return use(i, data) }); err != nil {
			return err
		}
	}
	return nil
}
