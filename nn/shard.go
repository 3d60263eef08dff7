package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Shard splits every tensor in model along axis over a group of devices, as [tensor.Tensor.Shard] does,
// and replicates those that have no such axis. So axis 0 splits a [Linear] by its outputs, and axis 1 by its inputs.
// A later [To] with the same group replicates the rest of a model, and leaves these as they are.
//
// With [Groups], the axis is that many equal groups, such as heads, and none is cut.
// A tensor whose axis does not divide into them is replicated.
func Shard(model any, axis int, devices string, opts ...Option) {
	const op = "Shard"
	group, given := tensor.Zeros(1).Shard(0, devices).Device(), accept(op, opts, "Groups")
	if groups := setting(given, "Groups", 1); groups < 1 {
		panic(tensor.Errorf(op, "needs 1 group or more, not %d", groups))
	}
	if axis < 0 || !slices.ContainsFunc(walk.All[tensor.Tensor](model), func(t *tensor.Tensor) bool { return axis < t.Rank() }) {
		panic(tensor.Errorf(op, "no tensor in the %T has an axis %d, counting from the first", model, axis))
	}
	convert(model, func(t *tensor.Tensor) *tensor.Tensor {
		if axis < t.Rank() {
			if groups := setting(given, "Groups", max(t.Dim(axis), 1)); t.Dim(axis)%groups == 0 {
				return t.Reshard(tensor.Sharding{Devices: group, Axis: axis, Groups: groups})
			}
		}
		return t.Replicate(group)
	})
}
