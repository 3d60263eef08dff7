package partition

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// ringBytes is the size from which an all-reduce spares bytes rather than rounds of copies.
const ringBytes = 64 << 10

// on returns n on a device.
func on(device string, n *graph.Node) *graph.Node {
	if n.Device == device {
		return n
	}
	return n.Transfer(device, graph.Layout{})
}

// move returns a value, given in one layout, on the devices of like in another. A device is sent only the elements
// that it needs and lacks. So this is a scatter, a broadcast, a gather, an all-gather or an all-to-all.
func move(value parts, from graph.Layout, like *graph.Node, to graph.Layout) parts {
	devices := graph.Devices(like.Device)
	result := make(parts, len(devices))
	for d, device := range devices {
		shape, start := to.Part(like.Shape, d, len(devices))
		// cut returns what the device needs of a part that begins at offset along the axis of to.
		cut := func(part *graph.Node, offset int) *graph.Node {
			if !to.IsSplit() {
				return on(device, part)
			}
			within := func(at int) int { return min(max(at-offset, 0), part.Shape[to.Axis]) }
			return on(device, part.Slice(to.Axis, within(start), within(start+shape[to.Axis])-within(start), 1))
		}
		if !from.IsSplit() {
			result[d] = cut(value[max(0, slices.IndexFunc(value, func(n *graph.Node) bool { return n.Device == device }))], 0)
			continue
		}
		var pieces []*graph.Node
		for s, part := range value {
			_, offset := from.Part(like.Shape, s, len(value))
			if from.Axis != to.Axis {
				offset = 0
			}
			if piece := cut(part, offset); piece.Size() > 0 {
				pieces = append(pieces, piece)
			}
		}
		if pieces == nil {
			pieces = parts{graph.NewConst(like.DType, shape, device, 0)}
		}
		result[d] = graph.Join(from.Axis, pieces...)
	}
	return result
}

// allReduce combines the devices' terms by fn. The order is the same for all, so they get the same bits.
func allReduce(terms parts, group string, fn graph.Op) parts {
	if len(terms) > 2 && terms[0].Bytes() >= ringBytes {
		return ring(terms, group, fn)
	}
	result := make(parts, len(terms))
	for d, own := range terms {
		result[d] = on(own.Device, terms[0])
		for _, term := range terms[1:] {
			result[d] = combine(fn, result[d], on(own.Device, term))
		}
	}
	return result
}

// ring is an all-reduce in which a device sends less than twice the size of a term, however many there are.
// Each chunk goes once round the ring, taking in every device's term, and then to all from where it ended.
func ring(terms parts, group string, fn graph.Op) parts {
	flat := graph.NewConst(terms[0].DType, []int{terms[0].Size()}, group, 0)
	l, chunks := graph.Split(flat.Shape, 0, flat.Size(), group), make(parts, len(terms))
	for c := range chunks {
		shape, start := l.Part(flat.Shape, c, len(terms))
		for hop := range terms {
			own := terms[(c+1+hop)%len(terms)].Reshape(flat.Shape).Slice(0, start, shape[0], 1)
			if hop > 0 {
				own = combine(fn, on(own.Device, chunks[c]), own)
			}
			chunks[c] = own
		}
	}
	result := move(chunks, l, flat, graph.Layout{})
	for d, whole := range result {
		result[d] = whole.Reshape(terms[0].Shape)
	}
	return result
}

// combine applies fn, which may be an Or of the bits of floats.
func combine(fn graph.Op, a, b *graph.Node) *graph.Node {
	if fn != graph.Or || !a.DType.IsFloat() {
		return a.Binary(fn, b)
	}
	bits := map[int]graph.DType{1: graph.Uint8, 2: graph.Uint16, 4: graph.Uint32, 8: graph.Uint64}[a.DType.Size()]
	return a.Bitcast(bits).Binary(fn, b.Bitcast(bits)).Bitcast(a.DType)
}
