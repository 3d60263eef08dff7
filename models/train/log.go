package train

import (
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/show"
)

// A runLog is what a run keeps to write for TensorBoard.
type runLog struct {
	writer  *show.SummaryWriter // from Start to Finish
	resumed int                 // the step up to which an earlier process has logged, or -1
	weighed int                 // the step of the last histograms
}

// openLog hides what an earlier process logged after the checkpoint that this one starts from.
func (r *Run) openLog() (err error) {
	if r.log = (runLog{resumed: -1, weighed: r.Step}); r.Resume {
		r.log.resumed = r.Step
	}
	if r.LogDir != "" {
		r.log.writer, err = show.NewSummaryWriter(r.LogDir, show.PurgeStep(r.log.resumed+1))
	}
	return err
}

func (r *Run) closeLog() error {
	w := r.log.writer
	if r.log.writer = nil; w == nil {
		return nil
	}
	return w.Close()
}

// Log logs a Go number or a tensor of one element at the run's Step, for TensorBoard. Call it after Stepped, or after Finish
// for a final score. It does nothing without a LogDir, on other ranks than 0, and in a resumed run that has taken no step.
func (r *Run) Log(tag string, value any) error {
	if r.LogDir == "" || !r.Leads() || r.Step == r.log.resumed {
		return nil
	} else if r.log.writer != nil {
		r.log.writer.AddScalar(tag, value, r.Step)
		return nil
	}
	w, err := show.NewSummaryWriter(r.LogDir)
	if err != nil {
		return err
	}
	w.AddScalar(tag, value, r.Step)
	return w.Close()
}

// logWeights logs a histogram of each weight that is trained.
func (r *Run) logWeights() {
	if r.log.writer == nil || r.Step == r.log.weighed {
		return
	}
	r.log.weighed = r.Step
	weights := nn.NamedParameters(r.Model)
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		if w := weights[name]; w.RequiresGrad() && w.Size() > 0 {
			r.log.writer.AddHistogram("weights/"+name, w.Detach(), r.Step)
		}
	}
}
