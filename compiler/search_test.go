package compiler_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// atRandom returns what makes each decision of a piece at random.
func atRandom(seed uint64) func(*compiler.Piece) []int {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(piece *compiler.Piece) []int {
		choices := []int{}
		for _, options := piece.With(choices); len(choices) < len(options); {
			next := append(options[len(choices)], 0)
			if choices = append(choices, next[random.IntN(len(next))]); choices[len(choices)-1] != 0 {
				_, options = piece.With(choices)
			}
		}
		return choices
	}
}

// checkTuned compiles a graph of the generator's with random choices, runs it, and compares the result with the reference.
func checkTuned(t *testing.T, g *generator, output *graph.Node, seed uint64) {
	checkChosen(t, g, output, fmt.Sprint("seed ", seed), atRandom(seed))
}

// checkChosen is checkTuned for given choices, which have a name.
func checkChosen(t *testing.T, g *generator, output *graph.Node, name string, tune func(*compiler.Piece) []int) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	want := g.values.Of(output)
	job, data := jobFor(output)
	job.Tune = tune
	program := compiler.Compile(job)

	device, err := accel.Open(output.Device)
	must(err)
	spans := make([]accel.Span, len(program.Buffers))
	for i, b := range program.Buffers {
		block, err := device.Alloc(b.Bytes.Fixed() + 64)
		must(err)
		defer device.Free(block)
		spans[i] = accel.Span{Block: block, Size: b.Bytes.Fixed()}
	}
	for i, n := range data {
		must(device.Write(spans[i], func(bytes []byte) error {
			for j, bits := range g.values.Of(n) {
				n.DType.Put(bytes, j, bits)
			}
			return nil
		}))
	}
	for _, step := range program.Steps {
		var args []accel.Span
		for _, b := range step.Args {
			args = append(args, spans[b])
		}
		if step.Kernel == nil {
			must(device.Copy(args[0], args[1]))
			continue
		}
		codes, err := device.Compile([]*ir.Kernel{step.Kernel})
		must(err)
		must(device.Run([]accel.Launch{{Code: codes[0], Args: args}}))
	}
	tolerance := 0.0
	if g.inexact[output] {
		tolerance = 0.02
	}
	must(device.Read(spans[len(data)], func(bytes []byte) error {
		for j := range want {
			if d := output.DType; !agree(d, d.Get(bytes, j), want[j], tolerance) {
				t.Fatalf("%s: element %d is %v, not %v, in\n%s", name, j, d.Float(d.Get(bytes, j)), d.Float(want[j]), graph.Listing(job.Outputs))
			}
		}
		return nil
	}))
}

// Each target gets other large graphs, and more of them with a greater -graphs.
func TestEveryChoiceGivesTheSameResults(t *testing.T) {
	names := slices.Sorted(maps.Keys(targets))
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			g := newGenerator(1, name, false)
			all := large(g)
			sorted := slices.Sorted(maps.Keys(all))
			for turn := range *graphs / 10 {
				seed := turn + i*len(sorted)/len(names)
				checkTuned(t, g, all[sorted[seed%len(sorted)]], uint64(seed))
			}
			for seed := range uint64(*graphs) {
				g := newGenerator(seed, name, false)
				g.grow(20)
				checkTuned(t, g, g.nodes[len(g.nodes)-1], seed)
			}
		})
	}
}
