package plan

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// Scattering returns the edit that makes a buffer the result of a Scatter, whose positions and values are stored.
func Scattering(scatter, positions, values *graph.Node) device.Edit {
	form, axis := scatter.Blank(graph.Data), scatter.Ints[0]
	positions, values = positions.Stored(positions.Storage()), values.Stored(values.Storage()) // without what they came from
	return func(b *device.Buffer) *device.Buffer {
		g := Extract([]*graph.Node{form.Stored(b).Scatter(graph.Replace, axis, positions, values)}, KeepNone)
		g.MarkReplacing(0, 0)
		return g.Plan().Run([]Binding{{Buffer: b, Donated: true}, g.Inputs[1].Bind(), g.Inputs[2].Bind()}, nil, Replay{})[0]
	}
}
