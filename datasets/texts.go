package datasets

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Texts is the labelled texts of a CSV, JSON Lines or Parquet file.
type Texts struct {
	Columns [][]string // for each column that was asked for, the text of each row
	Labels  []int      // indices into Classes
	Classes []string   // those that were given, or else those that occur, in the order of a [Table]'s
	LeftOut []string   // each row that is not read, with the reason
}

// ReadTexts reads some columns of a file as text, and finds and parses the file as [ReadTable] does. It needs the option Label,
// and takes Classes, Columns and MaxBytes. A text has no space around it, and its accents are composed.
func ReadTexts(name string, columns []string, opts ...Option) (*Texts, error) {
	s := settingsFor("ReadTexts", opts, "Label", "Classes", "Columns", "MaxBytes")
	if s.label == "" || len(columns) == 0 {
		panic(tensor.Errorf("ReadTexts", "needs a column of text, and the option Label"))
	}
	s.features = columns
	cells, s, err := readCells(name, s)
	if err != nil {
		return nil, err
	}
	t := &Texts{LeftOut: cells.LeftOut}
	cells.Decimal = '.'
	label, err := cells.Column(s.label)
	if err == nil {
		t.Labels, t.Classes, err = label.Labels(s.classes)
	}
	if err == nil && s.classes == nil {
		t.dropEmptyClasses()
	}
	for i := 0; i < len(columns) && err == nil; i++ {
		column, lacked := cells.Column(columns[i])
		if err = lacked; column == label {
			err = fmt.Errorf("column %q is the label, so it cannot be a text too", label.Name)
		} else if err == nil {
			t.Columns = append(t.Columns, column.Cells)
		}
	}
	if err != nil {
		return nil, inFile(name, err)
	}
	return t, nil
}

// dropEmptyClasses makes five classes of the labels 1 to 5, and not six.
func (t *Texts) dropEmptyClasses() {
	seen, all := slices.Compact(slices.Sorted(slices.Values(t.Labels))), t.Classes
	t.Classes = nil
	for _, class := range seen {
		t.Classes = append(t.Classes, all[class])
	}
	for i, class := range t.Labels {
		t.Labels[i], _ = slices.BinarySearch(seen, class)
	}
}
