package tensor

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
)

var recordWith = flag.String("record", "", "record the answers of the op table with this Python, which has PyTorch")

const answersFile = "testdata/answers.json.gz"

var opTable = []struct {
	name string
	rows []row
}{
	{"create", createRows}, {"types", typeRows}, {"math", mathRows}, {"activation", activationRows},
	{"arithmetic", arithmeticRows}, {"logic", logicRows}, {"reduce", reduceRows}, {"order", orderRows},
	{"move", moveRows}, {"index", indexRows}, {"product", productRows}, {"conv", convRows}, {"pool", poolRows},
	{"attention", attentionRows}, {"loss", lossRows}, {"gamma", gammaRows}, {"statistic", statisticRows}, {"grid", gridRows},
}

// An answer is PyTorch's results and their gradients of each order, or why it refused.
type answer struct {
	Orders  [][]array  `json:",omitempty"`
	Error   string     `json:",omitempty"`
	Spreads [][]string `json:",omitempty"` // in place of Orders, for each of a question's plants
}

func TestOps(t *testing.T) {
	if *recordWith != "" {
		var questions []question
		for _, family := range opTable {
			for _, r := range family.rows {
				questions = append(questions, r.questions()...)
			}
		}
		record(t, answersFile, questions)
	}
	answers := loadAnswers(t, answersFile)
	devices.Each(t, func(t *testing.T) {
		for _, family := range opTable {
			t.Run(family.name, func(t *testing.T) {
				t.Parallel()
				for rows := range slices.Chunk(family.rows, 8) {
					checkRows(t, rows, answers)
				}
			})
		}
	})
}

func TestOpsOnGPUs(t *testing.T) {
	answers := loadAnswers(t, answersFile)
	var rows []row
	for _, family := range opTable {
		rows = append(rows, family.rows...)
	}
	devices.EachGPU(t, func(t *testing.T) {
		for _, i := range devices.Sample(4, len(rows)) {
			checkRows(t, rows[i:i+1], answers)
		}
	})
}

// checkRows computes all the cases of some rows in one plan, which saves calls of the C compiler.
func checkRows(t *testing.T, rows []row, answers map[string]answer) {
	var all []*Tensor
	var checks []func()
	for _, r := range rows {
		for _, q := range r.questions() {
			want, ok := answers[q.key()]
			if !devices.HasFloat64() && slices.ContainsFunc(slices.Concat(q.Inputs, slices.Concat(want.Orders...)), isFloat64) {
				continue
			}
			var got [][]*Tensor
			err := Try(func() {
				if got = q.evaluate(len(want.Orders) - 1); want.Error != "" {
					Realize(got[0]...)
				}
			})
			switch {
			case !ok:
				t.Errorf("%s: no answer is recorded; run with -record", q.name)
			case (err != nil) != (want.Error != ""):
				t.Errorf("%s: our error is %v, and PyTorch's is %q", q.name, err, want.Error)
			case err == nil:
				all = slices.Concat(all, slices.Concat(got...))
				checks = append(checks, func() {
					if err := compareAnswer(q, got, want.Orders); err != nil {
						t.Errorf("%s: %v", q.name, err)
					}
				})
			}
		}
	}
	if err := Try(func() { Realize(all...) }); err != nil {
		t.Errorf("in the rows from %s: %v", rows[0].torch, err)
		return
	}
	for _, check := range checks {
		check()
	}
}

func isFloat64(a array) bool { return a.dtype() == graph.Float64 }

func compareAnswer(q question, got [][]*Tensor, want [][]array) error {
	wanted := slices.DeleteFunc(slices.Clone(q.Inputs), func(a array) bool { return !a.Grad })
	coarsest := 0.0 // a gradient is only as good as what it has passed through
	for _, a := range slices.Concat(wanted, want[0]) {
		coarsest = max(coarsest, tolerances[a.dtype()])
	}
	for order, arrays := range want {
		if len(got[order]) != len(arrays) {
			return fmt.Errorf("got %d results, want %d", len(got[order]), len(arrays))
		}
		for i, a := range arrays {
			agree := func(_ int, ours, theirs float64) bool { return near(ours, theirs, tolerances[a.dtype()]) }
			if order > 0 {
				// PyTorch's own kernels differ on the gradient at NaN, and on which is NaN among those that are not finite.
				agree = func(j int, ours, theirs float64) bool {
					return near(ours, theirs, coarsest) || math.IsNaN(wanted[i].at(j)) || math.IsNaN(theirs) || math.IsInf(theirs, 0) && math.IsNaN(ours)
				}
			}
			if err := compareArray(got[order][i], a, agree); err != nil {
				return fmt.Errorf("%s %d: %w", [...]string{"result", "gradient", "second gradient"}[order], i, err)
			}
		}
	}
	return nil
}

var tolerances = map[graph.DType]float64{graph.Float64: 2e-10, graph.Float32: 3e-5, graph.Float16: 8e-3, graph.BFloat16: 5e-2}

// near allows an error that is relative to want or to a quarter, whichever is greater.
func near(got, want, tolerance float64) bool {
	if math.IsNaN(want) || math.IsInf(want, 0) {
		return got == want || math.IsNaN(got) && math.IsNaN(want)
	}
	return math.Abs(got-want) <= tolerance*max(math.Abs(want), 0.25)
}

// compareArray holds integers to their exact values, and asks agree about floats.
func compareArray(got *Tensor, want array, agree func(i int, ours, theirs float64) bool) (err error) {
	x := got.node("test")
	if x.DType != want.dtype() || !slices.Equal(x.Shape, want.Shape) {
		return fmt.Errorf("got %v %v, want %s %v", x.DType, x.Shape, want.DType, want.Shape)
	}
	read("test", x, func(data []byte) {
		for i := 0; i < x.Size() && err == nil; i++ {
			ours, theirs := x.DType.Get(data, i), x.DType.Get(want.Data, i)
			if ours != theirs && (!x.DType.IsFloat() || !agree(i, x.DType.Float(ours), want.at(i))) {
				err = fmt.Errorf("element %d is %s, want %s", i, formatExact(x.DType, ours), formatExact(x.DType, theirs))
			}
		}
	})
	return err
}

func record(t *testing.T, path string, questions []question) {
	input, err := json.Marshal(questions)
	must(t, err)
	python := exec.Command(*recordWith, "testdata/record.py")
	python.Stdin, python.Stderr = bytes.NewReader(input), os.Stderr
	output, err := python.Output()
	must(t, err)
	var list []answer
	must(t, json.Unmarshal(output, &list))
	answers := map[string]answer{}
	for i, q := range questions {
		answers[q.key()] = list[i]
	}
	var file bytes.Buffer
	w, err := gzip.NewWriterLevel(&file, gzip.BestCompression)
	must(t, err)
	must(t, json.NewEncoder(w).Encode(answers))
	must(t, w.Close())
	must(t, os.WriteFile(path, file.Bytes(), 0o644))
}

func loadAnswers(t *testing.T, path string) (answers map[string]answer) {
	data, err := os.ReadFile(path)
	must(t, err)
	r, err := gzip.NewReader(bytes.NewReader(data))
	must(t, err)
	must(t, json.NewDecoder(r).Decode(&answers))
	return answers
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testedElsewhere lists, for the files of other tests, the exported functions that have no PyTorch answer to record.
var testedElsewhere = map[string]string{
	"tensor_test.go": "Try Shape Dim Rank Size DType IsFloat Device To SetDefaultDevice Realize Assign " +
		"Item Float32s Float64s Ints Bools AllClose",
	"anomaly_test.go": "DetectAnomaly",
	"observe_test.go": "Observe Guard",
	"bytes_test.go":   "FromFunc ViewBytes FromBytes AppendBytes",
	"format_test.go":  "String",
	"loop_test.go":    "Scan Reverse Pure",
	"linalg_test.go": "Cholesky Solve SolveTriangular Upper UnitTriangular CholeskySolve LUFactor LUSolve Adjoint Inverse Det SlogDet LogDet Eigh " +
		"FFT IFFT RFFT IRFFT STFT ISTFT Samples HopLength Window NoCenter Normalized HannWindow CTCLoss Blank ZeroInfinity",
	"shard_test.go":    "Shard Replicate",
	"gradient_test.go": "NoGrad RequiresGrad SetRequiresGrad Backward Grad SetGrad Gradient VJP",
	"random_test.go": "Seed Rand Randn RandInt RandLike RandnLike RandPerm Uniform Normal Bernoulli Multinomial " +
		"KaimingUniform KaimingNormal XavierUniform XavierNormal ScaledUniform",
	"extending_test.go": "Convert DefaultDevice DrawKey Errorf FoldIn IsLeaf IsParameter IsRealized IsSnapshot Memoize On RandomState Register RegisterClosure " +
		"Reshard Retain Set SetRandomState Sharding Update Version WithUpdate",
}

func TestEveryOpHasARow(t *testing.T) {
	files, err := filepath.Glob("*.go")
	must(t, err)
	var exported []string
	tested := map[string]bool{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		must(t, err)
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				if n.Name.IsExported() && !strings.HasSuffix(name, "_test.go") {
					exported = append(exported, n.Name.Name)
				}
			case *ast.Ident:
				if strings.HasPrefix(name, "rows_") || slices.Contains(strings.Fields(testedElsewhere[name]), n.Name) {
					tested[n.Name] = true
				}
			}
			return true
		})
	}
	for _, name := range exported {
		if !tested[name] {
			t.Errorf("%s has no row in the op table", name)
		}
	}
}
