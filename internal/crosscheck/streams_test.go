package crosscheck

import (
	"cmp"
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

var streams = flag.Uint64("streams", 1, "how many programs to try around the attention that a GPU streams")

// streamedAttention has heads that a GPU streams. They come from one projection or from three, and keys and values may go through a cache.
func streamedAttention(p *program, x *value) *value {
	x = p.tokens(x)
	batch, time := x.Dim(0), x.Dim(1)
	shared, dim, limited := 1+p.IntN(2), pick(p, 16, 24, 32, 32, 64, 80, 128), p.oneIn(3)
	heads := shared * pick(p, 1, 1, 2, 3)
	var q, k, v *value
	if p.oneIn(2) {
		q, k, v = p.heads(x, heads, dim), p.heads(x, shared, dim), p.heads(x, shared, pick(p, dim, dim, 32))
	} else {
		all := p.heads(x, heads+2*shared, dim)
		part := func(first, count int) *value {
			return p.unary(all, func(all T) T { return all.Narrow(1, first, count) }, "heads from", first)
		}
		q, k, v = part(0, heads), part(heads, shared), part(heads+shared, shared)
	}
	if room := p.size(100); limited && p.oneIn(2) {
		k, v = p.put(p.normal(1, batch, shared, time+room, dim), k, 2), p.put(p.normal(1, batch, shared, time+room, v.Dim(3)), v, 2)
	}
	return p.epilogue(p.mergeHeads(p.attend(q, k, v, limited)))
}

func TestProgramsWithStreamedAttention(t *testing.T) {
	name := cmp.Or(*device, "cuda-standin")
	devices.Use(t, "native")
	devices.Use(t, name)
	devices.Use(t, "cpu")
	d, err := accel.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	if d.Target().Warp == 0 {
		t.Skip(name, " does not stream attention")
	}
	tested := "watched-" + name
	accel.Register(tested, func(int) (accel.Device, error) { return watched{d}, nil })

	reached = new(census)
	streamed := 0
	for seed := *first; seed < *first+*streams; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			r := random(seed)
			d := design{manner: newDesign(seed).manner, aimed: true, family: []layer{streamedAttention}, layers: []uint64{r.Uint64(), r.Uint64()}[:1+r.IntN(2)]}
			d.shape, d.halves = []int{1 + r.IntN(2), 16 + r.IntN(130), 32}, r.IntN(3) > 0
			check(t, d, tested, func(d design) []*program {
				calls := []*program{d.build(d.shape, 0, map[choice]int{})}
				if d.jitted {
					return slices.Repeat(calls, 4)
				}
				return calls
			})
			if slices.ContainsFunc(launched, func(k *ir.Kernel) bool { return strings.HasPrefix(k.Name, "attention") }) {
				streamed++
			}
		})
	}
	if t.Log(streamed, " programs streamed"); 2*streamed < int(*streams) {
		t.Errorf("only %d programs of %d have a kernel of attention", streamed, *streams)
	}
}
