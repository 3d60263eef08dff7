// Table trains a small network to tell one column of a CSV, JSON Lines or Parquet file from the others.
//
// That column holds classes (-label) or a quantity (-target). A fifth of the rows is held out.
// A column of words gives an input for each word. A missing value, or a word that training did not see,
// counts as the mean of its column.
// With -predict it trains nothing, and prints the checkpoint's answer for each row of another file.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	path     = flag.String("data", "", "the CSV, JSON Lines or Parquet `file`, or a folder or a pattern of the last two")
	label    = flag.String("label", "", "the `column` of classes to predict")
	target   = flag.String("target", "", "the `column` of a quantity to predict, in place of -label")
	features = flag.String("features", "", "the `columns` to learn from, with commas between; by default all the others but identifiers, dates and free text.\nNAME= takes a column as categories, whatever it holds")
	classes  = flag.String("classes", "", "the `names` of all the classes, with commas between; by default those that -label holds")
	columns  = flag.String("columns", "", "the `names` of all the columns of a file without a header, with commas between")
	decimal  = flag.String("decimal", "", "the decimal `mark`, . or , of a file whose numbers leave it open")
	unseen   = flag.String("predict", "", "a `file` of rows to give an answer for")
	epochs   = flag.Int("epochs", 20, "passes over the training set")
	batch    = flag.Int("batch", 32, "rows in a step")
	lr       = flag.Float64("lr", 1e-2, "the peak learning rate")
	seed     = flag.Uint64("seed", 1, "the seed of the weights and the shuffling")
	run      = train.NewRun("table")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	task := learn
	switch {
	case flag.NArg() == 0 && *unseen != "" && *path+*label+*target+*features+*classes == "":
		task = predict
	case flag.NArg() > 0 || *unseen != "" || *path == "" || (*label == "") == (*target == ""):
		log.Fatal("usage: table -data FILE -label|-target COLUMN [flags], and then table -predict FILE; see -h")
	case *classes != "" && *label == "":
		log.Fatal("-classes needs -label")
	case *epochs < 1 || *batch < 1 || !(*lr > 0):
		log.Fatal("-epochs, -batch and -lr must be positive")
	}
	check(tensor.Try(task))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A scale is the mean and the deviation of each column.
type scale struct{ mean, std *tensor.Tensor }

func newScale(columns int) scale { return scale{tensor.Zeros(columns), tensor.Ones(columns)} }

// measure sets the scale from the numbers that are not missing.
func (s scale) measure(x *tensor.Tensor) {
	missing := x.IsNaN()
	average := func(v *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(missing, 0, v).Sum(0).Div(missing.Not().Sum(0).Maximum(1))
	}
	s.mean.Assign(average(x))
	std := average(x.Sub(s.mean).Square()).Sqrt()
	varies := std.Gt(s.mean.Abs().Mul(1e-6)) // less is the rounding of a constant
	s.std.Assign(tensor.Where(varies, std, 1))
	s.mean.Assign(tensor.Where(missing.Any(0).And(varies.Not()), s.mean.Sub(1), s.mean)) // a column of ticks differs only from its gaps
}

func (s scale) standardize(x *tensor.Tensor) *tensor.Tensor {
	return tensor.Where(x.IsNaN(), 0, x.Sub(s.mean).Div(s.std))
}

// The names of a network's inputs and outputs are a note of its checkpoint.
type names struct {
	Features, Classes []string
	Target            string `json:",omitempty"`
}

// A network gives logits or, if it has no classes, a standardised quantity.
type network struct {
	input  scale `state:""`
	target scale // of the quantity
	layers nn.Sequential
}

func newNetwork(n names) *network {
	const width = 64
	m := &network{input: newScale(len(n.Features)), layers: nn.Sequential{
		nn.NewLinear(len(n.Features), width), nn.ReLU(), nn.NewLinear(width, width), nn.ReLU(), nn.NewLinear(width, max(len(n.Classes), 1)),
	}}
	if n.Target != "" {
		m.target = newScale(1)
	}
	return m
}

func (m *network) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.layers.Forward(m.input.standardize(x))
}

func (m *network) quantity(x *tensor.Tensor) *tensor.Tensor {
	return m.Forward(x).Mul(m.target.std).Add(m.target.mean)
}

func list(names string) []string { return regexp.MustCompile(`\s*,\s*`).Split(names, -1) }

// read reads a file as the flags say, and tells what it leaves out.
func read(file string, opts ...datasets.Option) *datasets.Table {
	opts = append(opts, datasets.Missing(math.NaN()))
	if *columns != "" {
		opts = append(opts, datasets.Columns(list(*columns)...))
	}
	if mark := []rune(*decimal); len(mark) == 1 {
		opts = append(opts, datasets.Decimal(mark[0]))
	} else if len(mark) > 1 {
		log.Fatalf("-decimal takes . or , and not %q", *decimal)
	}
	data, err := datasets.ReadTable(file, opts...)
	var fault *datasets.TableError
	if errors.As(err, &fault) {
		if *unseen != "" && fault.Option == "Features" { // which are the checkpoint's
			log.Fatalf("%s: %s, and the network was trained on numbers there", file, fault.Problem)
		}
		log.Fatalf("%s: %s; %s with -%s", file, fault.Problem, fault.Remedy, strings.ToLower(fault.Option))
	}
	check(err)
	for _, part := range data.LeftOut {
		tell("left out %s", part)
	}
	return data
}

func tell(format string, args ...any) {
	if run.Leads() {
		log.Printf(format, args...)
	}
}

// samples returns the rows to learn from, and the names of what they hold.
func samples() (datasets.Split, names) {
	var n names
	if run.Resume { // which goes on with the inputs and outputs that it had
		_, n, _ = open() // the run reports a checkpoint that cannot be read
	}
	opts := []datasets.Option{datasets.Label(*label)}
	if *target != "" {
		opts, n.Classes = []datasets.Option{datasets.Target(*target)}, nil
	}
	if *features != "" {
		n.Features = list(*features)
	}
	if *classes != "" {
		n.Classes = list(*classes)
	}
	if n.Classes != nil {
		opts = append(opts, datasets.Classes(n.Classes...))
	}
	data, listed := read(*path, append(opts, datasets.Features(n.Features...))...), n.Classes != nil
	if n.Classes, n.Target = data.Classes, *target; *features != "" || len(n.Features) != len(data.Features) {
		n.Features = data.Features
	}
	if *target != "" {
		known := data.Y.IsNaN().Not().Flatten()
		rows := datasets.Split{X: data.X.Index(known), Y: data.Y.Index(known)}
		if rows.Len() < data.Len() {
			tell("left out %d of %d rows, in which %q is missing", data.Len()-rows.Len(), data.Len(), *target)
		}
		return rows, n
	}
	labels := data.Y.Ints()
	seen := slices.Compact(slices.Sorted(slices.Values(labels)))
	switch {
	case len(seen) < 2:
		log.Fatalf("the column %q holds only one class", *label)
	case listed:
		return data.Split, n
	case len(seen) > max(10, data.Len()/2):
		log.Fatalf("the column %q has %d different values in %d rows, too many for classes; to predict a quantity, use -target", *label, len(seen), data.Len())
	}
	// The labels 10, 20 and 30 get three outputs, so that no answer is a number between them.
	n.Classes = nil
	for _, class := range seen {
		n.Classes = append(n.Classes, data.Classes[class])
	}
	for i, class := range labels {
		labels[i], _ = slices.BinarySearch(seen, class)
	}
	return datasets.Split{X: data.X, Y: tensor.New(labels, len(labels))}, n
}

// open returns the checkpoint's tensors, and the names in its note.
func open() (tensors state.Dict, n names, err error) {
	f, err := state.Open(run.Path)
	if err != nil {
		return nil, n, err
	}
	if note, _ := f.Metadata["notes.names"].(string); json.Unmarshal([]byte(note), &n) != nil {
		return nil, n, fmt.Errorf("%s is not a checkpoint of this script", run.Path)
	}
	return f.Tensors, n, nil
}

func learn() {
	rows, n := samples()
	if rows.Len() < 5 {
		log.Fatalf("%d rows are too few", rows.Len())
	}
	rest, held := rows.Holdout(0.2, 1)
	tell("%d rows to train on and %d held out; the features are %q", rest.Len(), held.Len(), n.Features)
	if n.Target == "" {
		tell("the classes are %q", n.Classes)
	}

	tensor.Seed(*seed)
	model := newNetwork(n)
	model.input.measure(rest.X)
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).CrossEntropy(y) }
	if n.Target != "" {
		model.target.measure(rest.Y)
		loss = func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).MSELoss(model.target.standardize(y)) }
	}
	note, _ := json.Marshal(n) // it is only strings
	run.Model, run.Notes = model, map[string]string{"names": string(note)}
	check(run.FitEpochs(optim.NewAdamW(nn.Parameters(model), *lr), rest, min(*batch, rest.Len()), *epochs, loss))
	if !run.Leads() {
		return
	}
	if n.Target == "" {
		accuracy := train.Accuracy(model, held.Batches(*batch))
		fmt.Printf("test accuracy: %.2f%%\n", 100*accuracy)
		check(run.Log("test/accuracy", accuracy))
		return
	}
	errorOf := func(guess *tensor.Tensor) float64 { return guess.Sub(held.Y).Abs().Mean().Item() }
	missed := errorOf(model.quantity(held.X))
	fmt.Printf("test mean absolute error: %.6g, where always guessing the mean gives %.6g\n", missed, errorOf(model.target.mean))
	check(run.Log("test/mean_absolute_error", missed))
}

func predict() {
	tensors, n, err := open()
	check(err)
	model := newNetwork(n)
	check(state.Apply(model, tensors, state.Prefix("model")))
	rows := read(*unseen, datasets.Features(n.Features...))
	for i, name := range rows.Features {
		if strings.Count(name, "=") != strings.Count(n.Features[i], "=") {
			log.Fatalf("%s: column %q holds words, but the network was trained on numbers there", *unseen, n.Features[i])
		}
	}
	if n.Target != "" {
		for _, value := range model.quantity(rows.X).Float64s() {
			fmt.Printf("%.7g\n", value)
		}
		return
	}
	for _, class := range model.Forward(rows.X).ArgMax(-1).Ints() {
		fmt.Println(n.Classes[class])
	}
}
