package gpu

import (
	"bytes"
	"cmp"
	"errors"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A SoundTarget gives a device the methods Target and SelfTest. At their first call it tries the matrix units, and the other special instructions.
// If either do not give what plain arithmetic does, it warns, and the target is without them.
type SoundTarget func() (ir.Target, error)

// NewSoundTarget returns the SoundTarget of a device that claims a target.
func NewSoundTarget(d accel.Device, target ir.Target) SoundTarget {
	return sync.OnceValues(func() (ir.Target, error) {
		var units error
		if len(target.MatrixUnits) > 0 {
			units = try(d, matrixTrial, target)
		}
		if units != nil {
			fault.Warn("the GPU's matrix units failed their check, so products do without them: %v", units)
			target.MatrixUnits, target.ConvolutionUnits = nil, nil
		}
		others := try(d, instructionTrial, target)
		if others != nil {
			fault.Warn("the GPU's instructions for halves, bytes or shared memory failed their check, so kernels do without them: %v", others)
			target.Widens, target.Narrows, target.Exp2, target.Dots, target.AsyncCopies, target.LoadsMatrices = false, [2]bool{}, false, ir.NoDots, false, false
		}
		return target, cmp.Or(units, others)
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

// try compares a device with the interpreter on a kernel of one task and one buffer.
func try(d accel.Device, trial func(ir.Target) (*ir.Kernel, []byte), target ir.Target) error {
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
