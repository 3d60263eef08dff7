// Table trains a small network to tell one column of a CSV file from the others.
//
// A fifth of the rows is held out. A column of words gives an input for each word. A missing value,
// or a word that training did not see, counts as the mean of its column.
// With -predict it trains nothing, and prints the checkpoint's class for each row of another file.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const width = 64

// The names of a network's inputs and outputs are a note of its checkpoint.
type names struct{ Features, Classes []string }

type network struct {
	mean, std *tensor.Tensor // of each feature
	layers    nn.Sequential
}

func newNetwork(n names) *network {
	return &network{tensor.Zeros(len(n.Features)), tensor.Ones(len(n.Features)), nn.Sequential{
		nn.NewLinear(len(n.Features), width), nn.ReLU(), nn.NewLinear(width, width), nn.ReLU(), nn.NewLinear(width, len(n.Classes)),
	}}
}

// measure sets the mean and the deviation of each feature from the numbers that are not missing.
func (m *network) measure(x *tensor.Tensor) {
	missing := x.IsNaN()
	average := func(v *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(missing, 0, v).Sum(0).Div(missing.Not().Sum(0).Maximum(1))
	}
	m.mean.Assign(average(x))
	std := average(x.Sub(m.mean).Square()).Sqrt()
	m.std.Assign(tensor.Where(std.Gt(m.mean.Abs().Mul(1e-6)), std, 1)) // less is the rounding of a constant
}

func (m *network) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.layers.Forward(tensor.Where(x.IsNaN(), 0, x.Sub(m.mean).Div(m.std)))
}

func predict(checkpoint, path string) error {
	f, err := state.Open(checkpoint)
	if err != nil {
		return err
	}
	var n names
	if note, _ := f.Metadata["notes.names"].(string); json.Unmarshal([]byte(note), &n) != nil {
		return fmt.Errorf("%s is not a checkpoint of this script", checkpoint)
	}
	model := newNetwork(n)
	if err := state.Apply(model, f.Tensors, state.Prefix("model")); err != nil {
		return err
	}
	rows, err := datasets.CSV(path, datasets.Features(n.Features...), datasets.Missing(math.NaN()))
	if err != nil {
		return err
	}
	for i, name := range rows.Features {
		if strings.Count(name, "=") != strings.Count(n.Features[i], "=") {
			return fmt.Errorf("%s: column %q holds words, but the network was trained on numbers there", path, n.Features[i])
		}
	}
	for _, class := range model.Forward(rows.X).ArgMax(-1).Ints() {
		fmt.Println(n.Classes[class])
	}
	return nil
}

func main() {
	log.SetFlags(0)
	path := flag.String("data", "", "the CSV `file`")
	label := flag.String("label", "", "the `column` of classes")
	features := flag.String("features", "", "the `columns` to learn from, with commas between; by default all the others but identifiers and dates.\nNAME= takes a column as categories, whatever it holds")
	unseen := flag.String("predict", "", "a CSV `file` of rows to classify")
	epochs := flag.Int("epochs", 20, "passes over the training set")
	batch := flag.Int("batch", 32, "rows in a step")
	lr := flag.Float64("lr", 1e-2, "the peak learning rate")
	seed := flag.Uint64("seed", 1, "the seed of the weights and the shuffling")
	run := train.NewRun("table")
	flag.Parse()
	if flag.NArg() > 0 || (*unseen == "") != (*path != "" && *label != "") || !(*lr > 0) {
		log.Fatal("usage: table -data FILE -label COLUMN [flags], and then table -predict FILE; see -h")
	}
	if *unseen != "" {
		if err := predict(run.Path, *unseen); err != nil {
			log.Fatal(err)
		}
		return
	}

	options := []datasets.Option{datasets.Label(*label), datasets.Missing(math.NaN())}
	if *features != "" {
		options = append(options, datasets.Features(strings.Split(*features, ",")...))
	}
	data, err := datasets.CSV(*path, options...)
	if err != nil {
		log.Fatal(err)
	}
	rest, held := data.Holdout(0.2, 1)
	if held.Len() == 0 || len(data.Classes) < 2 {
		log.Fatalf("%d rows of %d classes are too few", data.Len(), len(data.Classes))
	}
	if run.Leads() {
		log.Printf("%d classes, %d rows to train on and %d held out; the features are %q", len(data.Classes), rest.Len(), held.Len(), data.Features)
	}

	tensor.Seed(*seed)
	n := names{data.Features, data.Classes}
	model := newNetwork(n)
	model.measure(rest.X)
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).CrossEntropy(y) }
	note, _ := json.Marshal(n) // it is only strings
	run.Model, run.Notes = model, map[string]string{"names": string(note)}
	if err := run.FitEpochs(optim.NewAdamW(nn.Parameters(model), *lr), rest, min(*batch, rest.Len()), *epochs, loss); err != nil {
		log.Fatal(err)
	}
	if run.Leads() {
		fmt.Printf("test accuracy: %.2f%%\n", 100*train.Accuracy(model, held.Batches(*batch)))
	}
}
