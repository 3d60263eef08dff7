package export

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
)

// An axis is an open size, which one or more axes of the inputs have.
type axis struct {
	name        string
	places      []place
	example     int
	least, most int // the file refuses other sizes; 0 is no limit
}

// batch is the name that the first axis of the first input gets.
const batch = "batch"

// A place is an axis of an input.
type place struct{ input, axis int }

func (a axis) allows(size int) bool {
	return size >= max(a.least, 1) && (a.most == 0 || size <= a.most)
}

// shapes returns those of the example, with other sizes for some axes.
func (f *function) shapes(axes []axis, sizes []int) [][]int {
	shapes := mapped(f.inputs, func(in input) []int { return slices.Clone(in.example.Shape) })
	for i, a := range axes {
		for _, p := range a.places {
			shapes[p.input][p.axis] = sizes[i]
		}
	}
	return shapes
}

func (f *function) at(axes []axis, sizes []int) point {
	return point{sizes, f.sample(f.shapes(axes, sizes))}
}

func examples(axes []axis) []int { return mapped(axes, func(a axis) int { return a.example }) }

// withNamedAxes returns the program in which just the named axes are open.
func (f *function) withNamedAxes() (*program, error) {
	var axes []axis
	named := func(name string) int { return slices.IndexFunc(axes, func(a axis) bool { return a.name == name }) }
	for _, key := range slices.Sorted(maps.Keys(f.Names)) {
		i := slices.IndexFunc(f.inputs, func(in input) bool { return in.name == key })
		if i < 0 {
			return nil, fmt.Errorf("there are Axes for the input %q, which the example lacks", key)
		}
		shape := f.inputs[i].example.Shape
		if len(f.Names[key]) > len(shape) {
			return nil, fmt.Errorf("there are %d names for the input %q, which has %d axes", len(f.Names[key]), key, len(shape))
		}
		for j, name := range f.Names[key] {
			if name == "" {
				continue
			}
			if named(name) < 0 {
				axes = append(axes, axis{name: name, example: shape[j], most: f.Limits[name]})
			}
			a := &axes[named(name)]
			if a.places = append(a.places, place{i, j}); a.example != shape[j] {
				return nil, fmt.Errorf("the axes named %q have sizes %d and %d in the example", name, a.example, shape[j])
			} else if !a.allows(a.example) {
				return nil, fmt.Errorf("the axis %q has size %d in the example, which must be at least 1 and within its limit", name, a.example)
			}
		}
	}
	for name, limit := range f.Limits {
		if named(name) < 0 || limit < 1 {
			return nil, fmt.Errorf("Limit(%q, %d) needs a name that Axes gives, and a size above 0", name, limit)
		}
	}
	s, err := f.solve(axes)
	if err == nil {
		return s.verify()
	}
	for _, a := range axes { // the cause is clearer for one axis alone
		if _, cause := f.solve([]axis{a}); cause != nil {
			if a.most = f.regime(a).most; a.most > 0 {
				if _, err := f.solve([]axis{a}); err == nil {
					cause = fmt.Errorf("%w; with onnx.Limit(%q, %d) it can", cause, a.name, a.most)
				}
			}
			return nil, fmt.Errorf("the axis %q cannot be open: %w", a.name, cause)
		}
	}
	return nil, fmt.Errorf("the axes %s cannot be open together: %w", strings.Join(mapped(axes, func(a axis) string { return a.name }), ", "), err)
}

// asOpenAsPossible returns a program in which each axis is open that can be: for all sizes, or else for those around the example's.
func (f *function) asOpenAsPossible() (*program, error) {
	for all := f.freeAxes(); ; {
		s, err := f.solveMost(all)
		if err != nil {
			return nil, err
		}
		p, err := s.verify()
		if err == nil || len(s.axes) == 0 {
			return p, err
		}
		last := s.axes[len(s.axes)-1]
		if len(s.joint) > 0 {
			last = s.axes[slices.Max(s.joint)]
		}
		all = slices.DeleteFunc(all, func(a axis) bool { // a height goes with its width
			return a.name == last.name || a.name != batch && a.example == last.example && a.places[0].input == last.places[0].input
		})
	}
}

// solveMost solves for as many of some axes as it can.
func (f *function) solveMost(all []axis) (*survey, error) {
	s, err := f.solve(all)
	if err == nil {
		return s, nil
	}
	var open []axis
	s, err = f.solve(nil)
	for _, a := range all {
		regime := f.regime(a)
		for _, limits := range slices.Compact([][2]int{{0, 0}, {0, regime.most}, {regime.least, regime.most}}) {
			a.least, a.most = limits[0], limits[1]
			if wider, err := f.solve(append(slices.Clip(open), a)); err == nil {
				s, open = wider, append(open, a)
				break
			}
		}
	}
	return s, err
}

// freeAxes returns the smallest sets of places whose size can change on its own.
func (f *function) freeAxes() (axes []axis) {
	bySize := map[int][]place{}
	for i, in := range f.inputs {
		for j, size := range in.example.Shape {
			if size > 0 {
				bySize[size] = append(bySize[size], place{i, j})
			}
		}
	}
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		for rest := bySize[size]; ; {
			sets := subsets(rest)
			i := slices.IndexFunc(sets, func(set []place) bool { return f.isFree(axis{places: set, example: size}, rest) })
			if i < 0 {
				break
			}
			axes = append(axes, axis{places: sets[i], example: size})
			rest = without(rest, sets[i])
		}
	}
	slices.SortFunc(axes, func(a, b axis) int {
		return slices.Compare([]int{a.places[0].axis, a.places[0].input}, []int{b.places[0].axis, b.places[0].input})
	})
	for i, a := range axes {
		if axes[i].name = fmt.Sprint(f.inputs[a.places[0].input].name, "_", a.places[0].axis); i == 0 && a.places[0].axis == 0 {
			axes[i].name = batch
		}
	}
	return axes
}

// isFree reports whether the function takes another size for an axis, whatever the size of some other places.
// Of two inputs that must have one batch size, either can grow alone if the other has a batch of 1, which broadcasts.
func (f *function) isFree(a axis, others []place) bool {
	other := f.otherSize(a)
	if other == 0 || a.example > 1 {
		return other > 0
	}
	return !slices.ContainsFunc(subsets(without(others, a.places)), func(set []place) bool {
		pair := []axis{a, {places: set}}
		takes := func(sizes ...int) bool { return f.at(pair, sizes).refusal == nil }
		return takes(other, other) && takes(other+1, other+1) && !takes(other, other+1)
	})
}

// otherSize returns a size above 1 that the function takes for an axis in place of the example's, or 0.
func (f *function) otherSize(a axis) int {
	for _, size := range []int{2 * a.example, a.example + 1, a.example - 1, a.example / 2} {
		if size > 1 && a.allows(size) && f.at([]axis{a}, []int{size}).refusal == nil {
			return size
		}
	}
	return 0
}

// subsets lists those of some places, the smallest first. Of many places it lists only the likely ones.
func subsets(places []place) (sets [][]place) {
	if len(places) <= 7 {
		for mask := uint(1); mask < 1<<len(places); mask++ {
			set := make([]place, 0, bits.OnesCount(mask))
			for i, p := range places {
				if mask>>i&1 == 1 {
					set = append(set, p)
				}
			}
			sets = append(sets, set)
		}
	} else {
		byAxis := map[int][]place{}
		for _, p := range places {
			sets, byAxis[p.axis] = append(sets, []place{p}), append(byAxis[p.axis], p)
		}
		for _, axis := range slices.Sorted(maps.Keys(byAxis)) {
			sets = append(sets, byAxis[axis])
		}
		sets = append(sets, places)
	}
	slices.SortStableFunc(sets, func(a, b []place) int { return len(a) - len(b) })
	return sets
}

func without(places, gone []place) []place {
	return slices.DeleteFunc(slices.Clone(places), func(p place) bool { return slices.Contains(gone, p) })
}
