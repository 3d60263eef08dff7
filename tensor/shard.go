package tensor

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// Shard returns t split along axis over a group of devices, which is their names with commas between:
// "cuda:0,cuda:1". If the axis does not divide evenly, the first devices get one slice more.
//
// The result has the shape and values of t, and every op takes it, along with other tensors on the same
// group. Each device computes its part, and they exchange what they must. Gradients flow back through it.
//
// An op along the split axis gathers its input first, unless it is a reduction, a lookup or a lookup's gradient. So does a
// reshape that merges that axis into the one before. Of two operands that are split differently, the second is moved. An axis
// of size 1 is not split. Gradients, optimizer state and assigned values take the split of their tensor.
func (t *Tensor) Shard(axis int, devices string) *Tensor {
	const op = "Shard"
	x, group := t.node(op), device.MustOpen(op, devices)
	axis = axisOf(op, x.Shape, axis)
	return placed(x, x.Place(group, graph.Split(x.Shape, axis, x.Shape[axis], group)))
}

// Replicate returns t with a whole copy on each device of a group. So does [Tensor.To], unless t is
// on that group already: then To leaves it split, and Replicate gathers it.
func (t *Tensor) Replicate(devices string) *Tensor {
	x := t.node("Replicate")
	return placed(x, x.Place(device.MustOpen("Replicate", devices), graph.Layout{}))
}

// A Sharding says where a tensor lies, and how it is split if that is a group of devices.
type Sharding struct {
	Devices string
	// Axis is made of Groups equal pieces, such as heads, which are dealt out to the devices in runs and never cut.
	// With no Groups, each device has a whole copy.
	Axis, Groups int
}

// Sharding returns where t lies. Groups may be fewer than were asked for, if that splits t in the same way.
func (t *Tensor) Sharding() Sharding {
	x := t.peek()
	return Sharding{x.Device, x.Layout.Axis, x.Layout.Units}
}

// Reshard is [Tensor.Shard] or [Tensor.Replicate], as s says.
func (t *Tensor) Reshard(s Sharding) *Tensor {
	const op = "Reshard"
	x, group, layout := t.node(op), device.MustOpen(op, s.Devices), graph.Layout{}
	if s.Groups != 0 {
		axis := axisOf(op, x.Shape, s.Axis)
		if s.Groups < 0 || x.Shape[axis]%s.Groups != 0 {
			panic(graph.Errorf(op, "axis %d of shape %s is not %d equal groups", s.Axis, Shape(x.Shape), s.Groups))
		}
		layout = graph.Split(x.Shape, axis, s.Groups, group)
	}
	return placed(x, x.Place(group, layout))
}

// placed wraps what became of x on being moved, such that it is copied only once.
func placed(x, moved *graph.Node) *Tensor {
	if moved == x {
		return wrap(x)
	}
	return kept(moved)
}
