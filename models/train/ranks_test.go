package train

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/mpirun"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// fitEachWay returns the weights that each of several losses leads to.
func fitEachWay(t *testing.T, folder string) map[string][]float64 {
	type loss = func(logits, y *tensor.Tensor) *tensor.Tensor
	classes, scale := tensor.New([]float32{1, 5, 0.2}), tensor.New(float32(2)).Realize()
	weighted := func(z, y *tensor.Tensor) *tensor.Tensor { return z.CrossEntropy(y, tensor.Weight(classes)) }
	data := datasets.Split{X: expect.Wave(0, 7, 2, 2), Y: tensor.New([]int{0, 1, -100, 2, 1, -100, -100, 0, 2, 2, -100, 1, 1, 0}, 7, 2)}
	weights := map[string][]float64{}
	for _, c := range []struct {
		name  string
		batch int
		loss  loss
	}{
		{"ignored labels", 7, func(z, y *tensor.Tensor) *tensor.Tensor { return z.Reshape(-1, 3).CrossEntropy(y.Reshape(-1)) }},
		{"a rank with no sample", 2, func(z, y *tensor.Tensor) *tensor.Tensor { return weighted(z.Transpose(1, 2), y) }},
		{"a sum of means", 5, func(z, y *tensor.Tensor) *tensor.Tensor { // a rank may have no label that counts
			return weighted(z.Index(tensor.Ellipsis(), 0, tensor.Slice(nil, nil, nil)), y.Index(tensor.Ellipsis(), 0)).Mul(0.5).Add(z.Mul(z).Mean().Div(scale))
		}},
		{"a mask", 7, func(z, y *tensor.Tensor) *tensor.Tensor {
			mask := y.Ge(0)
			return z.Exp().Sum(2).Mul(mask).Sum().Div(mask.Sum())
		}},
		{"a mean for each sample", 6, func(z, y *tensor.Tensor) *tensor.Tensor {
			total := tensor.Zeros()
			for i := range z.Dim(0) {
				total = total.Add(weighted(z.Index(i), y.Index(i)))
			}
			return total.Div(z.Dim(0))
		}},
	} {
		tensor.Seed(1)
		model := nn.NewLinear(2, 3)
		r := &Run{Path: filepath.Join(folder, c.name+".safetensors"), Every: 1 << 60}
		r.Model = model
		err := r.Fit(optim.NewSGD(nn.Parameters(model), 0.5), data, c.batch, 4, func(x, y *tensor.Tensor) *tensor.Tensor { return c.loss(model.Forward(x), y) })
		wantError(t, err, "")
		weights[c.name] = model.Weight.Float64s()
	}
	return weights
}

func TestFitOnThreeRanksIsFitOnOne(t *testing.T) {
	if os.Getenv("TINY_TEST_WEIGHTS") == "" {
		mpirun.OpenMPI.Path(t)
		weights, err := json.Marshal(fitEachWay(t, t.TempDir()))
		wantError(t, err, "")
		job := mpirun.OpenMPI.Command(t, 3, "-test.run=^"+t.Name()+"$")
		job.Env = append(job.Env, "TINY_TEST_WEIGHTS="+string(weights))
		if output, err := job.CombinedOutput(); err != nil || strings.Count(string(output), "PASS") != 3 {
			t.Errorf("%v\n%s", err, output)
		}
		return
	}
	world, err := distributed.Init()
	wantError(t, err, "")
	defer world.Close()
	var want map[string][]float64
	wantError(t, json.Unmarshal([]byte(os.Getenv("TINY_TEST_WEIGHTS")), &want), "")
	for name, got := range fitEachWay(t, t.TempDir()) {
		expect.Close(t, "the weights with "+name, got, want[name], 1e-5)
	}

	tensor.Seed(uint64(world.Rank()))
	own := tensor.Rand(4).Float64s()
	r, _ := newRun(filepath.Join(t.TempDir(), "run.safetensors"), false, "")
	tensor.Seed(uint64(world.Rank()))
	wantError(t, r.Start(), "")
	expect.Values(t, "what a rank draws from its own seed", tensor.Rand(4), own...)
	wantError(t, r.Finish(), "")
}
