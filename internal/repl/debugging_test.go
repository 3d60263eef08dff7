package repl

import (
	"strings"
	"testing"
)

func TestHooksOnTheTypesOfCells(t *testing.T) {
	s := newSession(t)
	shown(t, s, `type Block struct{ inner *nn.Linear }
func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Add(b.inner.Forward(x)) }
type Net struct {
	nn.Hooks
	first *Block
	rest  nn.Sequential
}
func (n *Net) Forward(x *tensor.Tensor) *tensor.Tensor {
	return n.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return n.rest.Forward(n.first.Forward(x)) })
}
func block(w float32) *Block { return &Block{&nn.Linear{Weight: tensor.New([]float32{w}, 1, 1)}} }
m, x := &Net{first: block(1), rest: nn.Sequential{block(2)}}, tensor.Ones(1, 1)`)
	expect(t, s, `fmt.Printf("%q\n", nn.LayerNames(m))`, `["" "first.inner" "rest" "rest.0" "rest.0.inner"]`+"\n")
	shown(t, s, `h := nn.RegisterForwardHook(m, "rest.0", func(x, y *tensor.Tensor) *tensor.Tensor { return y.Add(x) })`)
	expect(t, s, `fmt.Println(m.Forward(x).Item(), nn.Outputs(m, func() { m.Forward(x) }, "")[""][0].Item())`, "8 8\n")
	expect(t, s, `h.Remove(); _, is := m.rest[0].(*Block); fmt.Println(m.Forward(x).Item(), is)`, "6 true\n")
	expect(t, s, `nn.SetSubmodule(m, "first", block(4)); nn.SetSubmodule(m, "rest.0", block(6)); fmt.Println(m.Forward(x).Item())`, "35\n")
	if got := strings.Join(strings.Fields(shown(t, s, `fmt.Print(nn.LayerSummary(m, func() { m.Forward(x) }))`)), " "); !strings.Contains(got, "rest.0 Block (1, 1)") {
		t.Errorf("the summary is %s", got)
	}
}

func TestAnomaliesNameTheLinesOfCells(t *testing.T) {
	s := newSession(t)
	shown(t, s, "f := jit.New(func(x *tensor.Tensor) {\n y := x.Square()\n y = y.Sqrt()\n y.Sum().Backward()\n})")
	for _, c := range [][2]string{
		{"tensor.DetectAnomaly(func() {\n y := tensor.Zeros(2).Log()\n y.Sum().Item()\n})", "Log at cell 2:2 made -Inf"},
		{"tensor.DetectAnomaly(func() {\n for i := 3; i >= 0; i-- { f(tensor.New(float32(i)).SetRequiresGrad(true)) }\n})", "the gradient of Sqrt at cell 1:3 made +Inf"},
	} {
		if got := shown(t, s, c[0]); !strings.Contains(got, c[1]) {
			t.Errorf("%s printed %s", c[0], got)
		}
	}
}
