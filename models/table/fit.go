package table

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Settings are those of [Fit]. One that is zero is chosen for the data.
type Settings struct {
	Epochs int     // passes over the rows
	Batch  int     // rows in a step
	LR     float64 // the peak learning rate
}

// A Score says how well a model does on rows that it has not learnt from.
type Score struct {
	Accuracy float64 // the share of the classes that are right

	MeanAbsoluteError float64 // of a quantity
	ErrorOfMean       float64 // the same for always guessing the mean
}

// Fit trains a model, and saves it to the run's Path for [Load]. The run may resume:
//
//	model, score, err := table.Fit(&train.Run{Path: "table.safetensors", Every: time.Minute}, data, table.Settings{})
//
// The model learns from all the rows. The score is that of cross-validation: each row is judged by the members of the [Network]
// that have not learnt from it. Since the same rows choose the best epoch, it is a little high for a table of under a hundred.
func Fit(run *train.Run, d *Data, s Settings) (m *Model, score Score, err error) {
	if failure := tensor.Try(func() { m, score, err = fit(run, d, s) }); failure != nil || err != nil {
		return nil, Score{}, cmp.Or(failure, err)
	}
	return m, score, nil
}

func fit(run *train.Run, d *Data, s Settings) (*Model, Score, error) {
	rows := d.Len()
	if rows < Folds {
		return nil, Score{}, fmt.Errorf("%d rows are too few", rows)
	}
	m := &Model{Names: d.Names}
	if run.Resume {
		if saved, err := Load(run.Path); err == nil { // the run reports one that cannot be read
			m.Network = saved.Network
		}
	}
	note, _ := json.Marshal(d.Names) // it is only strings
	if run.Notes == nil {
		run.Notes = map[string]string{}
	}
	run.Notes[namesNote] = string(note)
	if p, ok := m.Network.(*perceptron); ok {
		score, err := p.resume(run, d.Split, Settings{cmp.Or(s.Epochs, 20), cmp.Or(s.Batch, 32), cmp.Or(s.LR, 1e-2)})
		return m, score, err
	}

	s.Batch = cmp.Or(s.Batch, min(max(rows/16, 32), 256))
	s.Epochs = cmp.Or(s.Epochs, min(max(800/max(rows/s.Batch, 1), 25), 100))
	s.LR = cmp.Or(s.LR, 1e-2)
	columns := make([]string, len(d.Features))
	for i, name := range d.Features {
		columns[i] = ofColumn.ReplaceAllString(name, "")
	}
	n := newNetwork(newEncoding(d.X, columns), len(d.Classes))
	t := newTraining(n, d.Split)
	answers, err := t.fit(run, s)
	if err != nil {
		return nil, Score{}, err
	}
	m.Network = n
	return m, scoreOf(answers, t.truth, n.Mean), nil
}

// ofColumn matches what follows a column's name in those of its features.
var ofColumn = regexp.MustCompile(`=.*|:(days?|month|weekday|hour)(:\w+)?$`)

// scoreOf compares answers with the truth: quantities if there is a mean of those, and otherwise probabilities with classes.
func scoreOf(answers, truth []float64, mean *tensor.Tensor) (s Score) {
	n := float64(len(truth))
	if mean != nil {
		guess := mean.Item()
		for i, y := range truth {
			s.MeanAbsoluteError += math.Abs(answers[i]-y) / n
			s.ErrorOfMean += math.Abs(guess-y) / n
		}
		return s
	}
	classes := len(answers) / len(truth)
	for i, y := range truth {
		if row := answers[i*classes:][:classes]; slices.Index(row, slices.Max(row)) == int(y) {
			s.Accuracy++
		}
	}
	s.Accuracy /= n
	return s
}
