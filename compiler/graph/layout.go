package graph

import "strings"

// Devices lists the members of a group, whose name is theirs with commas between. Any other device is a group of one.
func Devices(group string) []string { return strings.Split(group, ",") }

// IsGroup reports whether a device's name is that of several.
func IsGroup(device string) bool { return strings.IndexByte(device, ',') >= 0 }

// A Layout says which elements of a node each device of its group holds. In the zero Layout, each holds them all.
// In any other, Axis is made of Units equal pieces, and each device in turn takes a run of those.
// Counting pieces, not elements, lets an uneven split pass through a reshape.
type Layout struct{ Axis, Units int }

// Split returns the layout that deals out the units of an axis of a shape over a group.
func Split(shape []int, axis, units int, group string) Layout {
	devices := len(Devices(group))
	switch {
	case devices == 1 || units < 2 || Count(shape) == 0:
		return Layout{}
	case units%devices == 0:
		units = devices
	}
	return Layout{axis, units}
}

// IsSplit reports whether the devices hold different elements.
func (l Layout) IsSplit() bool { return l.Units > 0 }

// Part returns the shape of what device i of a number holds of a whole shape, and where along Axis that starts.
func (l Layout) Part(shape []int, i, devices int) (part []int, start int) {
	if !l.IsSplit() {
		return shape, 0
	}
	bound := func(i int) int { return (l.Units/devices*i + min(i, l.Units%devices)) * (shape[l.Axis] / l.Units) }
	return Resized(shape, l.Axis, bound(i+1)-bound(i)), bound(i)
}

func (l Layout) fits(shape []int) bool { return l.Axis < len(shape) && shape[l.Axis]%l.Units == 0 }

// Needs returns the layout that source i must have for each device to compute its own part of n in
// the layout l, with no help from the others. It is not ok if there is none.
func (n *Node) Needs(l Layout, i int) (from Layout, ok bool) {
	if !l.IsSplit() {
		return l, true
	}
	if !l.fits(n.Shape) || n.Size() == 0 {
		return l, false
	}
	shape := n.Src[i].Shape
	switch n.Op {
	case Reshape:
		before := Count(n.Shape[:l.Axis])
		for l.Axis = range shape {
			if Count(shape[:l.Axis]) == before && l.fits(shape) {
				return l, true
			}
		}
		return l, false
	case Permute:
		l.Axis = n.Ints[l.Axis]
	case Expand, Contract:
		if l.Axis -= len(n.Shape) - len(shape); l.Axis < 0 || shape[l.Axis] == 1 {
			return Layout{}, true
		}
	case Gather, Scatter:
		if isTable := i == 0; l.Axis == n.Ints[0] && isTable == (n.Op == Gather) {
			return Layout{}, true // any device may take from any row of the table, or be the one to put a value
		}
	case Slice, Pad, Window, Concat, Scan:
		return l, l.Axis != n.Ints[0] && l.Axis < len(shape)
	case ArgSort:
		return l, l.Axis < len(shape)-1
	default:
		return l, n.Op.IsElementwise() || n.Op == Reduce
	}
	return l, true
}

// inherited returns the layout in which n leaves the first source that is split where it is, or else the zero one.
func (n *Node) inherited() Layout {
	if n.Op.IsMark() {
		return n.Src[0].Layout
	}
	for i, s := range n.Src {
		if !s.Layout.IsSplit() {
			continue
		}
		for axis := range n.Shape {
			l := Layout{axis, s.Layout.Units}
			if from, ok := n.Needs(l, i); ok && from == s.Layout {
				return l
			}
		}
	}
	return Layout{}
}
