package train

import (
	"fmt"
	"iter"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/show"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Fit is a whole run, from Start to Finish, that is counted in steps: it minimises loss, the mean over
// a batch, over shuffled batches and shows its progress. The learning rate rises for a twentieth of the steps,
// and then falls along a cosine to a tenth; afterwards the optimizer has the one that it came with.
// Set the run's Model first; Fit sets its other parts.
// Under a launcher the ranks divide each batch among them, and take the steps that one would, also with ignored labels or
// class weights. It resumes only with the same learning rate, batch size and samples, wherever the flag -data says that those lie.
//
// Under a launcher, Fit finds the divisor of each CrossEntropy, NLLLoss and terms.Mul(mask).Sum().Div(mask.Sum()) in the loss.
// It takes any other loss for a mean over the samples.
func (r *Run) Fit(opt *optim.Optimizer, samples datasets.Split, batch, steps int, loss func(x, y *tensor.Tensor) *tensor.Tensor) error {
	if steps < 1 || batch < 1 || batch > samples.Len() {
		return fmt.Errorf("cannot take %d steps with batches of %d out of %d samples", steps, batch, samples.Len())
	}
	warmup := max(steps/20, 1)
	l, err := r.startLoop(opt, optim.Warmup(warmup, optim.Cosine(max(steps-warmup, 1), 0.1)), samples, batch, asIs, onTensors(loss))
	if err != nil {
		return err
	}
	defer l.end()
	bar := show.NewBar("training", max(steps-r.Step, 0))
	for r.Step < steps {
		if err := l.pass(bar, steps); err != nil {
			return err
		}
	}
	return r.Finish()
}

// FitEpochs is [Run.Fit] for a run that is counted in passes over the samples, with a bar for each. The learning
// rate follows optim.OneCycle. The options, such as augmentation, are those of the batches.
func (r *Run) FitEpochs(opt *optim.Optimizer, samples datasets.Split, batch, epochs int, loss func(x, y *tensor.Tensor) *tensor.Tensor, opts ...datasets.BatchOption) error {
	return r.FitCollated(opt, samples, batch, epochs, asIs, onTensors(loss), opts...)
}

func asIs(x *tensor.Tensor) any { return x }

func onTensors(loss func(x, y *tensor.Tensor) *tensor.Tensor) func(any, *tensor.Tensor) *tensor.Tensor {
	return func(x any, y *tensor.Tensor) *tensor.Tensor { return loss(x.(*tensor.Tensor), y) }
}

// FitCollated is [Run.FitEpochs] for samples that differ in size, such as texts, whose X may be just their numbers.
// loss is given what collate makes of each batch's X. Unlike loss, collate is not jitted, so it may read values.
func (r *Run) FitCollated(opt *optim.Optimizer, samples datasets.Split, batch, epochs int,
	collate func(x *tensor.Tensor) any, loss func(collated any, y *tensor.Tensor) *tensor.Tensor, opts ...datasets.BatchOption,
) error {
	if epochs < 1 || batch < 1 || batch > samples.Len() {
		return fmt.Errorf("cannot make %d passes with batches of %d out of %d samples", epochs, batch, samples.Len())
	}
	steps := samples.Len() / batch
	l, err := r.startLoop(opt, optim.OneCycle(epochs*steps), samples, batch, collate, loss, opts...)
	if err != nil {
		return err
	}
	defer l.end()
	l.epoch = steps
	for l.at.Epoch() < epochs {
		bar := show.NewBar(fmt.Sprintf("epoch %d/%d", l.at.Epoch()+1, epochs), steps)
		bar.Add(l.at.Sample() / batch)
		if err := l.pass(bar, -1); err != nil {
			return err
		}
	}
	return r.Finish()
}

// A loop is a run under way.
type loop struct {
	*Run
	opt     *optim.Optimizer
	lr      float64 // before the schedule changed it
	epoch   int     // the steps in one, if the run is counted in those
	at      *datasets.Position
	batches iter.Seq2[*tensor.Tensor, *tensor.Tensor]
	step    func(x, y *tensor.Tensor) (loss *tensor.Tensor)
}

func (r *Run) startLoop(opt *optim.Optimizer, rate optim.Schedule, samples datasets.Split, batch int,
	collate func(*tensor.Tensor) any, loss func(any, *tensor.Tensor) *tensor.Tensor, opts ...datasets.BatchOption,
) (*loop, error) {
	lr := opt.LR()
	r.note("the learning rate", fmt.Sprintf("%.6g", lr)) // the checkpoint's would replace another unnoticed
	r.note("the batch size", fmt.Sprint(batch))
	r.samples = &samples
	schedule, at, params := optim.NewScheduler(opt, rate), datasets.NewPosition(), nn.Parameters(opt)
	r.Optimizer, r.Schedule, r.Data, r.Step = opt, schedule, at, 0
	if err := r.Start(); err != nil {
		opt.SetLR(lr)
		return nil, err
	}
	opts = append([]datasets.BatchOption{datasets.Shuffle(), datasets.DropLast(), datasets.At(at), datasets.Among(r.world)}, opts...)
	update := jit.New(func(x any, y *tensor.Tensor, share int) *tensor.Tensor {
		opt.ZeroGrad()
		value := tensor.Zeros().SetRequiresGrad(true)
		if share > 0 {
			value = loss(x, y)
		}
		if !r.alone() {
			value = r.world.Reweight(value, share)
		}
		opt.Backward(value) // which loss scaling asks for even of a rank without samples
		if !r.alone() {
			r.world.AverageGradients(params, share)
			value = r.world.AllReduce(value.Detach().Cast(tensor.Float32).Reshape().Mul(share)).Div(batch)
		}
		opt.Step()
		schedule.Step()
		return value
	})
	step := func(x, y *tensor.Tensor) *tensor.Tensor {
		if x.Dim(0) == 0 { // a rank's share may be none
			return update(nil, y, 0)
		}
		return update(collate(x), y, x.Dim(0))
	}
	return &loop{Run: r, opt: opt, lr: lr, at: at, batches: samples.Batches(batch, opts...), step: step}, nil
}

// end gives back the checkpoint's path, Ctrl-C and the learning rate, however the loop has stopped.
func (l *loop) end() {
	l.letGo()
	l.opt.SetLR(l.lr)
}

// pass takes steps to the end of the epoch, or until their count is last.
func (l *loop) pass(bar *show.Bar, last int) error {
	for x, y := range l.batches {
		log := l.log.writer // written before Stepped saves, so that no checkpoint is ahead of it
		if log != nil {
			log.AddScalar("train/learning_rate", l.opt.LR(), l.Step+1)
		}
		loss := l.step(x, y)
		if bar.Add(1, "loss", loss); log != nil {
			log.AddScalar("train/loss", loss, l.Step+1)
		}
		if l.AfterEpoch != nil && l.epoch > 0 && (l.Step+1)%l.epoch == 0 {
			l.AfterEpoch()
		}
		if err := l.Stepped(); err != nil || l.Step == last {
			return err
		}
	}
	return nil
}
