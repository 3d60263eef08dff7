package train

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// A Report says how well a classifier does, as scikit-learn's classification_report would.
type Report struct {
	Accuracy float64       `json:"accuracy"`
	MacroF1  float64       `json:"macro_f1"` // the mean F1 of the classes that occur or are guessed
	Classes  []ClassReport `json:"classes"`
}

// A ClassReport is that of one class. A share of nothing is 0.
type ClassReport struct {
	Label     string  `json:"label"`
	Precision float64 `json:"precision"` // the share of the guesses of this class that are right
	Recall    float64 `json:"recall"`    // the share of its samples that are found
	F1        float64 `json:"f1"`
	Support   int     `json:"support"` // how many samples it has
}

// NewReport compares guesses with labels, which are as many indices into classes.
func NewReport(classes []string, labels, guesses []int) Report {
	right, had, guessed := make([]float64, len(classes)), make([]float64, len(classes)), make([]float64, len(classes))
	for i, label := range labels {
		had[label]++
		guessed[guesses[i]]++
		if guesses[i] == label {
			right[label]++
		}
	}
	var r Report
	for i, label := range classes {
		if had[i]+guessed[i] > 0 {
			c := ClassReport{label, right[i] / max(guessed[i], 1), right[i] / max(had[i], 1), 2 * right[i] / (had[i] + guessed[i]), int(had[i])}
			r.Accuracy, r.MacroF1, r.Classes = r.Accuracy+right[i], r.MacroF1+c.F1, append(r.Classes, c)
		}
	}
	r.Accuracy, r.MacroF1 = r.Accuracy/float64(max(len(labels), 1)), r.MacroF1/float64(max(len(r.Classes), 1))
	return r
}

// String returns a line for each class, and then the figures for all.
func (r Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "class\tprecision\trecall\tF1\tsamples")
	for _, c := range r.Classes {
		fmt.Fprintf(w, "%s\t%.3f\t%.3f\t%.3f\t%d\n", c.Label, c.Precision, c.Recall, c.F1, c.Support)
	}
	fmt.Fprintf(w, "test macro F1: %.3f\ntest accuracy: %.2f%%", r.MacroF1, 100*r.Accuracy)
	_ = w.Flush() // into memory
	return text.String()
}
