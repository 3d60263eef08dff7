package table

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Data is rows to learn from. X is Float32 with NaN for a missing value, and Y is Int64 indices into Classes, or Float32 (rows, 1).
type Data struct {
	datasets.Split
	Names
	LeftOut []string // each row, column and word that is not read, with the reason
}

// Columns says what to learn from a file. It has a Label or a Target.
type Columns struct {
	Label    string   // the column of classes to predict
	Target   string   // the column of a quantity to predict; rows that lack it are left out
	Features []string // as for datasets.Features; by default all other columns but identifiers and free text
	Classes  []string // by default those that Label holds
}

// ReadData reads a CSV, JSON Lines or Parquet file as datasets.ReadTable does, with its dates and its missing values.
// It takes datasets.Columns and datasets.Decimal.
func ReadData(path string, c Columns, opts ...datasets.Option) (d *Data, err error) {
	if (c.Label == "") == (c.Target == "") {
		return nil, errors.New("name one column to predict, as the Label or as the Target")
	}
	if failure := tensor.Try(func() { d, err = readData(path, c, opts) }); failure != nil {
		return nil, failure
	}
	return d, err
}

func readData(path string, c Columns, opts []datasets.Option) (*Data, error) {
	output := datasets.Label(c.Label)
	if c.Target != "" {
		output = datasets.Target(c.Target)
	}
	opts = append(slices.Clone(opts), output, datasets.Features(c.Features...), datasets.Missing(math.NaN()), datasets.Dates())
	if c.Classes != nil {
		opts = append(opts, datasets.Classes(c.Classes...))
	}
	t, err := datasets.ReadTable(path, opts...)
	if err != nil {
		return nil, err
	}
	d := &Data{t.Split, Names{t.Features, t.Classes, c.Target}, t.LeftOut}
	if c.Target != "" {
		known := d.Y.IsNaN().Not().Flatten()
		if d.Split = (datasets.Split{X: d.X.Index(known), Y: d.Y.Index(known)}); d.Len() < t.Len() {
			d.LeftOut = append(d.LeftOut, fmt.Sprintf("%d of %d rows, in which %q is missing", t.Len()-d.Len(), t.Len(), c.Target))
		}
		return d, nil
	}
	labels := d.Y.Ints()
	seen := slices.Compact(slices.Sorted(slices.Values(labels)))
	switch {
	case len(seen) < 2:
		return nil, fmt.Errorf("%s: the column %q holds only one class", path, c.Label)
	case c.Classes != nil:
		return d, nil
	case len(seen) > max(10, d.Len()/2):
		problem := fmt.Sprintf("the column %q has %d different values in %d rows, too many for classes", c.Label, len(seen), d.Len())
		return nil, fmt.Errorf("%s: %w", path, &datasets.TableError{Problem: problem, Remedy: "predict it as a quantity", Option: "Target"})
	}
	// The labels 10, 20 and 30 get three outputs, so that no answer is a number between them.
	d.Classes = nil
	for _, class := range seen {
		d.Classes = append(d.Classes, t.Classes[class])
	}
	for i, class := range labels {
		labels[i], _ = slices.BinarySearch(seen, class)
	}
	d.Split = datasets.Split{X: d.X, Y: tensor.New(labels, len(labels))}
	return d, nil
}
