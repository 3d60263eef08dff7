package gpu

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A SoundTarget gives a device the methods Target and SelfTest. At their first call it tries the matrix units.
// If those do not give what plain arithmetic does, it warns, and the target is without them.
type SoundTarget func() (ir.Target, error)

// NewSoundTarget returns the SoundTarget of a device that claims a target.
func NewSoundTarget(d accel.Device, target ir.Target) SoundTarget {
	return sync.OnceValues(func() (_ ir.Target, err error) {
		if len(target.MatrixUnits) > 0 {
			err = tryUnits(d, target)
		}
		if err != nil {
			fault.Warn("the GPU's matrix units failed their check, so products do without them: %v", err)
			target.MatrixUnits, target.ConvolutionUnits = nil, nil
		}
		return target, err
	})
}

// Target is that of accel.Device.
func (s SoundTarget) Target() ir.Target {
	target, _ := s()
	return target
}

// SelfTest is that of accel.SelfTester.
func (s SoundTarget) SelfTest() error {
	_, err := s()
	return err
}

func tryUnits(d accel.Device, target ir.Target) error {
	kernel, data := trial(target)
	want := bytes.Clone(data)
	interp.New(kernel).Run([][]byte{want}, 0, 1)

	codes, err := d.Compile([]*ir.Kernel{kernel})
	if err != nil {
		return err
	}
	block, err := d.Alloc(len(data))
	if err != nil {
		return err
	}
	defer d.Free(block)
	span := accel.Span{Block: block, Size: len(data)}
	return cmp.Or(
		d.Write(span, func(into []byte) error {
			copy(into, data)
			return nil
		}),
		d.Run([]accel.Launch{{Code: codes[0], Args: []accel.Span{span}}}),
		d.Read(span, func(got []byte) error {
			if !bytes.Equal(got, want) {
				return errors.New("the results are wrong")
			}
			return nil
		}))
}

// trial returns a kernel in which a warp uses each unit once, and the buffer in which it does so.
// The elements are whole numbers, small enough that the results are exact in any order of summing.
func trial(target ir.Target) (kernel *ir.Kernel, data []byte) {
	random := rand.New(rand.NewPCG(1, 1))
	number := func(scale int) uint32 {
		return math.Float32bits(float32(scale * (1 + random.IntN(15)) * (1 - 2*random.IntN(2))))
	}
	halves := map[ir.Input]func(uint32) uint32{
		ir.Float16:  func(x uint32) uint32 { return x>>31<<15 | (x&^(1<<31)>>13 - (127-15)<<10) },
		ir.BFloat16: func(x uint32) uint32 { return x >> 16 },
	}
	b := ir.NewBuilder("matrix_trial", target)
	buffer := b.Declare(ir.Buffer{Elem: ir.U32, Written: true})
	// matrix adds a matrix to the data, and returns where a thread's values are and what they are.
	matrix := func(layout ir.Layout, half func(uint32) uint32, scale int) (places []ir.Address, values []*ir.Instr) {
		words := map[[2]int]uint32{}
		for value := range layout.Values() {
			places = append(places, ir.Address{Buffer: buffer, Index: b.Do(ir.Add, b.Thread(), b.Int(ir.I32, len(data)/4))})
			values = append(values, b.Load(places[value]))
			for thread := range target.Warp {
				place := layout.Place(thread, value)
				word := number(scale)
				if half != nil {
					word = half(word) | half(number(scale))<<16
				}
				words[place] = cmp.Or(words[place], word) // several threads may hold an element
				data = binary.LittleEndian.AppendUint32(data, words[place])
			}
		}
		return places, values
	}
	b.Tasks(1, target.Warp, func(*ir.Instr) {
		for _, unit := range slices.Concat(target.MatrixUnits, target.ConvolutionUnits) {
			scale := 1
			if unit.Input == ir.Float32 {
				scale = 1<<12 + 1 // so that a unit which cuts its factors shows
			}
			_, first := matrix(unit.A, halves[unit.Input], scale)
			_, second := matrix(unit.B, halves[unit.Input], 1)
			places, sums := matrix(unit.C, nil, 1)
			for i, start := range sums {
				sums[i] = b.Var(b.Bitcast(start, ir.F32))
			}
			b.MatrixMulAdd(unit, first, second, sums)
			for i, sum := range sums {
				b.Store(places[i], b.Bitcast(b.Get(sum), ir.U32))
			}
		}
	})
	buffer.Size = len(data) / 4
	return b.Finish(0), data
}
