package main

import "fmt"

func memory() error {
	started := false
	for _, name := range chosen(training, "workloads") {
		for _, batch := range []int{1, 10} {
			f, err := enter(setting{seconds: *seconds, batch: batch}, "plain", "eager")
			if err != nil {
				return err
			}
			if !started {
				header("The peak resident MiB of a new process. In brackets, how much of that came after its imports.", "Workload", f.titles()...)
				started = true
			}
			cells, err := f.peaks(name)
			if f.stop(); err != nil {
				return err
			}
			row(fmt.Sprintf("%s, batch ×%d", name, batch), cells...)
		}
	}
	return nil
}

func (f field) peaks(name string) (cells []string, _ error) {
	for _, s := range f {
		before, err := s.peakMiB()
		if err != nil {
			return nil, err
		}
		if _, _, err := s.time(name); err != nil {
			return nil, err
		}
		after, err := s.peakMiB()
		if err != nil {
			return nil, err
		}
		cells = append(cells, fmt.Sprintf("%.0f (%.0f)", after, after-before))
	}
	return cells, nil
}
