package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// undoOverhead is about what an edit that can be undone takes beside its elements, in bytes.
const undoOverhead = 1024

// overwrite computes value in the memory of old, if it is that with a few elements replaced, as a row of a replay buffer is.
func overwrite(old, value *graph.Node) {
	buffer := device.BufferOf(old.Detach())
	if buffer == nil || old.Bytes() < device.MinOverwritten || value.Origin != nil || plan.Detecting() { // which follows a value from buffer to buffer
		return
	}
	var scatter *graph.Node
	var src []*graph.Node
	graph.Hold(func() {
		if scatter = sameElements(value); isPending(scatter) && scatter.Op == graph.Scatter && scatter.Fn == graph.Replace &&
			device.BufferOf(sameElements(scatter.Src[0])) == buffer {
			src = slices.Clone(scatter.Src)
		}
	})
	if src == nil || src[1].Size() == 0 || 8*src[1].Size() > old.Size() {
		return
	}
	positions, values := src[1], src[2].Detach()
	replaced := scatter.Stored(buffer).Gather(scatter.Ints[0], positions)
	realize([]*graph.Node{positions, values, replaced}, plan.KeepApart)
	confirm(positions, values, replaced)
	edit, undo := plan.Scattering(scatter, positions, values), plan.Scattering(scatter, positions, replaced)
	if edited := buffer.Overwrite(edit, undo, positions.Bytes()+replaced.Bytes()+undoOverhead); edited != nil {
		value.Settle(edited)
	}
}

// sameElements returns the node under the reshapes of n, and under the marks that do nothing when it is computed.
func sameElements(n *graph.Node) *graph.Node {
	for isPending(n) && (n.Op == graph.Reshape || n.Op == graph.Alias || n.Op == graph.Detach || n.Op == graph.Barrier) {
		n = n.Src[0]
	}
	return n
}
