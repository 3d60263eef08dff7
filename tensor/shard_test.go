package tensor

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

var shardEvery = flag.Int("shard-every", 8, "try one in so many rows of the op table on sharded tensors")

const pair, trio = "interp,interp:1", "interp,interp:1,interp:2"

// anyhowSharded splits input i of a question along one of its axes, if new tensors go to a group.
func anyhowSharded(t *Tensor, i int) *Tensor {
	if !graph.IsGroup(t.Device()) || t.Rank() == 0 {
		return t
	}
	return t.Shard((t.Size()+i)%t.Rank(), t.Device())
}

func TestOpsOnShards(t *testing.T) {
	answers := loadAnswers(t, answersFile)
	devices.Use(t, trio)
	for _, family := range opTable {
		for rows := range slices.Chunk(family.rows, *shardEvery) {
			checkRows(t, rows[:1], answers)
		}
	}
}

func copied(fn func()) int {
	before := stats.Read().Copied
	fn()
	return int(stats.Read().Copied - before)
}

func sameValues(t *testing.T, what string, got, want *Tensor) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) || !slices.Equal(got.Float64s(), want.Float64s()) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestShardsMoveOnlyWhatIsLacking(t *testing.T) {
	devices.Use(t, "interp")
	x := Arange(30.).Reshape(5, 6).Realize()
	rows := x.Shard(0, pair).Realize() // 3 and 2
	for what, c := range map[string]struct {
		moved    *Tensor
		elements int
	}{
		"split again":   {rows.Shard(-2, pair), 0},
		"left as it is": {rows.To(pair), 0},
		"reshaped":      {rows.Flatten(0).Reshape(5, 2, 3).Permute(2, 0, 1).Neg().Permute(1, 2, 0).Reshape(5, 6).Neg(), 0},
		"scattered":     {x.Shard(1, pair), 5 * 3},
		"gathered":      {rows.To("interp"), 2 * 6},
		"to a third":    {rows.To("interp:2"), 5 * 6},
		"all-gathered":  {rows.Replicate(pair), 5 * 6},
		"all-to-all":    {rows.Shard(1, pair), 3*3 + 2*3},
	} {
		if got := copied(func() { c.moved.Realize() }); got != 4*c.elements {
			t.Errorf("%s: %d bytes were copied, want %d", what, got, 4*c.elements)
		}
		sameValues(t, what, c.moved, x)
	}
}

func TestAllReduce(t *testing.T) {
	devices.Use(t, "interp")
	const four = trio + ",interp:3"
	// All to all, a small sum is copied 4*3 times. Round a ring, a large one is copied 2*3 times.
	for size, copies := range map[int]int{7: 12, 1<<14 + 3: 6} {
		x := Arange(float64(5*size)).Reshape(5, size).Realize()
		total := x.Shard(0, four).Realize().Sum(0)
		if got := copied(func() { total.Realize() }); got != 4*size*copies {
			t.Errorf("a sum of %d copied %d bytes", size, got)
		}
		for _, device := range graph.Devices(four) {
			sameValues(t, "the sum on "+device, total.To(device), x.Sum(0))
		}
	}
}

func TestAWeightUsedManyTimesTakesOneAllReduce(t *testing.T) {
	devices.Use(t, "interp")
	gradient := func(group string) *Tensor {
		w := Arange(9.).Reshape(3, 3).To(group).SetRequiresGrad(true).Realize()
		x := Arange(15.).Reshape(5, 3).Shard(0, group).Realize()
		return Gradient(x.MatMul(w).Linear(w, nil).MatMul(w).Sum(), w)[0]
	}
	grad := gradient(pair)
	if got := copied(func() { grad.Realize() }); got != 2*4*9 {
		t.Errorf("%d bytes were copied, want the gradient once each way", got)
	}
	sameValues(t, "the gradient", grad, gradient("interp"))
}

func TestDevicesGetTheirWorkBeforeAnyWaits(t *testing.T) {
	devices.Use(t, "interp")
	a, b := Arange(64.).Reshape(16, 4).Shard(0, pair).Realize(), Arange(48.).Reshape(16, 3).Shard(0, pair).Realize()
	var order []string
	for line := range strings.Lines(plan.Describe(a.Exp().Sum(0).Sqrt().peek(), b.Sin().Max(0).peek())) {
		if words := strings.Fields(line); strings.HasPrefix(line, "// step") && words[3] == "copy" {
			order = append(order, "copies")
		} else if strings.HasPrefix(line, "// step") {
			order = append(order, words[len(words)-1])
		}
	}
	if got, want := fmt.Sprint(slices.Compact(order)), "[interp interp:1 copies interp interp:1]"; got != want {
		t.Errorf("the steps are %s, want %s", got, want)
	}
}

func TestRandomOpsIgnoreTheLayout(t *testing.T) {
	devices.Use(t, "interp")
	draw := func(x *Tensor) *Tensor {
		Seed(1)
		return Cat(1, x.Dropout(0.5), x.Add(RandnLike(x)), x.Bernoulli(), x.Multinomial(2, false).Cast(Float32))
	}
	x := Arange(1, 36).Reshape(7, 5).Div(36).Realize()
	for axis := range 2 {
		sameValues(t, "the draw", draw(x.Shard(axis, trio)), draw(x))
	}
}

func TestHandlesKeepTheirLayout(t *testing.T) {
	devices.Use(t, "interp")
	whole := Arange(6.).Reshape(2, 3).SetRequiresGrad(true)
	w := whole.Detach().Shard(1, pair).SetRequiresGrad(true)
	w.Mul(whole.Shard(0, pair)).Replicate(pair).Sum().Backward()
	sameValues(t, "the gradient through Shard", whole.Grad(), whole)
	added := w.Grad()
	w.SetGrad(whole.Neg().Shard(0, pair))
	w.Assign(New([]float32{7, 8, 9}))
	const notes = "shape=(2, 3), dtype=float32, device=interp,interp:1, shard_axis=1"
	for got, want := range map[*Tensor]string{added: "[3., 4., 5.]]", w.Grad(): "[-3., -4., -5.]]", w: "[7., 8., 9.]]"} {
		if text := got.String(); !strings.Contains(text, want) || !strings.Contains(text, notes) {
			t.Errorf("got %s, want %s and %s", text, want, notes)
		}
	}
}

func TestShardErrors(t *testing.T) {
	devices.Use(t, "interp")
	x := Ones(4, 2)
	for want, fn := range map[string]func(){
		"different devices, interp,interp:1 and interp;":          func() { x.Shard(0, pair).Add(x) },
		"different devices, interp,interp:1 and interp:1,interp;": func() { x.Shard(0, pair).Add(x.To("interp:1, interp:0")) },
		"Shard: axis 2":                       func() { x.Shard(2, pair) },
		"Shard: axis 0":                       func() { x.Sum().Shard(0, pair) },
		"Shard: the device cpu is twice":      func() { x.Shard(0, "cpu,cpu:0") },
		`Replicate: there is no device "tpu"`: func() { x.Replicate("cpu,tpu") },
		`To: there is no device ""`:           func() { x.To("cpu,") },
		"index 9 is out of range":             func() { x.To(pair).IndexSelect(0, New([]int{0, 1, 9}).Shard(0, pair)).Realize() },
		"index 4 is out of range":             func() { x.Shard(0, pair).IndexSelect(0, New([]int{4}).To(pair)).Realize() },
	} {
		if err := Try(fn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}
