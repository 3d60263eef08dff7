package onnx

import (
	"errors"
	"fmt"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/export"
	"github.com/tinyrepl/tinyrepl/state"
)

// An Option says which sizes [Export] leaves open.
type Option struct{ apply func(*export.Sizes) }

// Axes names the first axes of an input, and so leaves them open; "" keeps one fixed. Axes of one name have one size.
// Once it is given, all axes without a name are fixed, and it is an error if one with a name cannot be open.
func Axes(input string, names ...string) Option {
	return Option{func(s *export.Sizes) {
		FixedSizes().apply(s)
		s.Names[input] = names
	}}
}

// FixedSizes keeps the example's size for each axis that [Axes] does not name.
func FixedSizes() Option {
	return Option{func(s *export.Sizes) {
		if s.Names == nil {
			s.Names = map[string][]string{}
		}
	}}
}

// Limit sets the greatest size of the axes that have a name. The file fails at any above it.
// If your code reads that size, all sizes up to the limit are checked, however long that takes.
func Limit(name string, most int) Option {
	return Option{func(s *export.Sizes) { s.Limits[name] = most }}
}

// Sampled is your promise that your code treats no rare size in a way of its own, as "if n == 77" does.
// [Export] then checks only a sample of the sizes that it reads, and so leaves them open without the usual limits.
func Sampled() Option {
	return Option{func(s *export.Sizes) { s.Sampled = true }}
}

// Export writes what fn does as an ONNX file of opset 20, with the present values of the tensors that it uses as weights.
// The inputs have the names and types of the example's, and the outputs those of fn's results.
// If the weights pass 2 GB, they go to a second file beside the first. An old file is replaced only once the new one is whole.
//
// Without [Axes] or [FixedSizes], each axis is open that can be. To find out, Export calls fn thousands of times, at sizes up to 2²⁹,
// on tensors that have no values, as jit.New does. If your own code reads open sizes, as by Dim or Shape, it calls fn at every combination
// of those up to limits: 8192 for one, and for several what about a minute allows. The file fails past those limits, and at sizes
// at which fn panics or does something else. It is an error if fn reads a value, draws random numbers, changes a tensor
// other than its own, or uses an op that ONNX lacks.
func Export(path string, fn func(state.Dict) state.Dict, example state.Dict, opts ...Option) error {
	if err := exportTo(path, fn, example, opts); err != nil {
		return fmt.Errorf("cannot export %s: %w", path, err)
	}
	return nil
}

func exportTo(path string, fn func(state.Dict) state.Dict, example state.Dict, opts []Option) error {
	sizes := export.Sizes{Limits: map[string]int{}, Budget: export.Budget}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&sizes)
		}
	}
	if sizes.Names == nil && len(sizes.Limits) > 0 {
		return errors.New("a Limit needs a name that Axes gives")
	}
	if err := safefile.Check(path); err != nil {
		return err
	}
	m, err := export.Model(fn, example, sizes)
	if err != nil {
		return err
	}
	return export.Write(path, m, export.MaxInline)
}
