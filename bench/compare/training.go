package main

import (
	"fmt"
	"math"
	"strings"
)

// trainingRuns has the sides train from the same weights on the same batches, and compares their losses.
func trainingRuns() error {
	f, err := enter(setting{seconds: *seconds}, "eager")
	if err != nil {
		return err
	}
	defer f.stop()
	for _, name := range chosen(f[0].names, "training") {
		times, losses := make([]float64, len(f)), make([][]float64, len(f))
		for i, s := range f {
			if times[i], losses[i], err = s.time(name); err != nil {
				return err
			}
		}
		header("The mean loss in each tenth of "+name+", and then the milliseconds a step.", "Tenth", f.titles()...)
		for tenth := range losses[0] {
			var cells []string
			for _, side := range losses {
				cells = append(cells, fmt.Sprintf("%.4f", side[tenth]))
			}
			row(fmt.Sprint(tenth+1), cells...)
		}
		cells, _ := f.cells(times)
		row("A step", cells...)
		if !learnAlike(losses[0], losses[len(f)-1]) {
			return fmt.Errorf("%s: the losses of %s are more than 1%% apart", name, strings.Join(f.titles(), " and "))
		}
	}
	return nil
}

// learnAlike allows for more than rounding, since each step starts from what the last has rounded.
func learnAlike(a, b []float64) bool {
	for i := range a {
		if !(math.Abs(a[i]-b[i]) <= 0.01*b[i]) {
			return false
		}
	}
	return true
}
