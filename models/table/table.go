// Package table tells one column of a table from the others: a class or a quantity.
//
// [Load] opens what the script table has trained:
//
//	model, err := table.Load("table.safetensors")
//	answers, err := model.Predict(ctx, datasets.Record{"island": "Dream", "bill_length_mm": 39.5, "sex": nil})
//	fmt.Println(answers[0][0].Label, answers[0][0].Score)
//
// To train from Go, see [ReadData] and [Fit].
package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Names are those of a model's inputs and outputs.
type Names struct {
	Features []string // as in a datasets.Table
	Classes  []string // or none, for a quantity
	Target   string   `json:",omitempty"` // the column of that quantity
}

// A Model predicts for rows. It is safe from many goroutines.
type Model struct {
	Names
	Network nn.Layer // as [Network.Forward], and a *Network unless an earlier release has trained it
}

// namesNote is the note of a checkpoint that holds the Names.
const namesNote = "names"

// Load returns the model in a checkpoint of [Fit] or of the script table.
func Load(path string) (*Model, error) {
	f, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Model{}
	note, _ := f.Metadata["notes."+namesNote].(string)
	if json.Unmarshal([]byte(note), &m.Names) != nil || len(m.Features) == 0 || (m.Target == "") == (len(m.Classes) == 0) {
		return nil, fmt.Errorf("%s is not a checkpoint of the script table", path)
	}
	failure := tensor.Try(func() {
		all, plain := f.Tensors["model.encoding.feature"], f.Tensors["model.experts.0.layers.0.weight"]
		if all == nil || plain == nil {
			m.Network = newPerceptron(len(m.Features), len(m.Classes))
		} else {
			m.Network = newNetwork(encodingOf(make([]input, all.Size()), plain.Dim(1)), len(m.Classes))
		}
		err = state.Apply(m.Network, f.Tensors, state.Prefix("model"), state.Skip("learners", "noise"))
	})
	if err = cmp.Or(failure, err); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// A Prediction is a class and its probability, or the name of a quantity and its value.
type Prediction struct {
	Label string  `json:"label"`
	Score float64 `json:"score"`
}

// Predict returns for each row all the classes, the likeliest first, or else the one quantity.
//
// A row has the columns of the training file, as numbers, strings or times; others are passed over. A nil is a missing value,
// and so is a word that training did not see. A column that no row has is an error.
func (m *Model) Predict(ctx context.Context, rows ...datasets.Record) ([][]Prediction, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	predictions, _, err := m.predict(ctx, func(opts ...datasets.Option) (*datasets.Table, error) { return datasets.NewTable(rows, opts...) })
	return predictions, err
}

// PredictFile is [Model.Predict] for the rows of a CSV, JSON Lines or Parquet file. It takes datasets.Columns and datasets.Decimal.
// It also returns what it has left out, such as empty rows and unknown words, with the reasons.
func (m *Model) PredictFile(ctx context.Context, path string, opts ...datasets.Option) (predictions [][]Prediction, leftOut []string, err error) {
	return m.predict(ctx, func(own ...datasets.Option) (*datasets.Table, error) {
		return datasets.ReadTable(path, slices.Concat(opts, own)...)
	})
}

func (m *Model) predict(ctx context.Context, read func(...datasets.Option) (*datasets.Table, error)) (predictions [][]Prediction, leftOut []string, err error) {
	failure := tensor.Try(func() {
		var rows *datasets.Table
		rows, err = read(datasets.Features(m.Features...), datasets.Missing(math.NaN()))
		if err = m.checkColumns(rows, err); err != nil {
			return
		}
		leftOut = rows.LeftOut
		for x := range rows.Batches(2048) {
			if err = ctx.Err(); err != nil {
				return
			}
			tensor.NoGrad(func() { predictions = append(predictions, m.predictions(m.Network.Forward(x))...) })
		}
	})
	if err = cmp.Or(failure, err); err != nil {
		return nil, nil, err
	}
	return predictions, leftOut, nil
}

// checkColumns returns the error of reading rows, in which words where training had numbers are no matter of options.
func (m *Model) checkColumns(rows *datasets.Table, err error) error {
	if fault, ok := errors.AsType[*datasets.TableError](err); ok && fault.Option == "Features" {
		return fmt.Errorf("%s, and the network was trained on numbers there", fault.Problem)
	} else if err != nil {
		return err
	}
	for i, name := range m.Features {
		if strings.Count(rows.Features[i], "=") != strings.Count(name, "=") {
			return fmt.Errorf("column %q holds words, but the network was trained on numbers there", name)
		}
	}
	return nil
}

func (m *Model) predictions(answers *tensor.Tensor) (all [][]Prediction) {
	labels := m.Classes
	if m.Target != "" {
		labels = []string{m.Target}
	}
	for scores := range slices.Chunk(answers.Float64s(), len(labels)) {
		row := make([]Prediction, len(labels))
		for i, label := range labels {
			row[i] = Prediction{label, scores[i]}
		}
		slices.SortStableFunc(row, func(a, b Prediction) int { return cmp.Compare(b.Score, a.Score) })
		all = append(all, row)
	}
	return all
}
