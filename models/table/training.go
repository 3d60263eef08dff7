package table

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A training improves a network by cross-validation. Copies of its experts learn, each member from all folds but its own.
// After each epoch an expert takes the weights of its copy if those do better on the rows that they have not learnt from.
// So more epochs cannot overfit it.
type training struct {
	*Network
	Learners []*Expert
	Noise    *tensor.Tensor // scales the penalties: the least error so far in a standardised quantity, or 1

	rows  datasets.Split `state:"-"`
	truth []float64      // each row's class or quantity
	order []int          // of the rows; the one at place i is in fold i%Folds
	held  [][]float64    // each expert's answers, row by row, from the member that has not learnt from it
}

func newTraining(n *Network, rows datasets.Split) *training {
	t := &training{Network: n, Learners: nn.Clone(n.Experts).([]*Expert), Noise: tensor.Ones(), rows: rows, truth: rows.Y.Float64s()}
	nn.Unfreeze(t.Learners)
	t.order = rand.New(rand.NewPCG(1, 0)).Perm(rows.Len())
	if n.Mean == nil { // so that each fold has its share of each class
		slices.SortStableFunc(t.order, func(a, b int) int { return cmp.Compare(t.truth[a], t.truth[b]) })
	} else {
		mean, std := moments(t.truth)
		n.Mean.Assign(tensor.Full(mean, 1))
		n.Std.Assign(tensor.Full(cmp.Or(std, 1), 1))
	}
	return t
}

// fit trains, and returns the network's answer for each row from the members that have not learnt from it.
func (t *training) fit(run *train.Run, s Settings) (answers []float64, err error) {
	targets := make([]float64, 2*len(t.order)) // and folds
	for i, row := range t.order {
		targets[2*row], targets[2*row+1] = t.truth[row], float64(i%Folds)
	}
	samples := datasets.Split{X: t.rows.X, Y: tensor.NewAs(tensor.Float32, targets, len(t.order), 2)}
	opts := []optim.Option{optim.WeightDecay(0), optim.Betas(0.9, 0.99)}
	for i, r := range recipes {
		decay := 0.0
		if r.hidden > 0 {
			decay = 0.03
		}
		opts = append(opts, optim.Group(nn.Parameters(t.Learners[i]), optim.LRScale(r.rate), optim.WeightDecay(decay)))
	}
	opt := optim.NewAdamW(nn.Parameters(t.Learners), s.LR, opts...)
	run.Model, run.AfterEpoch = t, t.keepBetter
	if err := run.FitEpochs(opt, samples, min(s.Batch, samples.Len()), s.Epochs, t.loss); err != nil {
		return nil, err
	}
	answers = make([]float64, len(t.heldOut()[0]))
	for e, share := range t.Shares.Float64s() {
		for i, answer := range t.heldOut()[e] {
			answers[i] += share * answer
		}
	}
	return answers, nil
}

// loss is the sum of the members' losses on a batch. The columns of y are the target and the fold.
func (t *training) loss(x, y *tensor.Tensor) *tensor.Tensor {
	inputs, target := t.Encoding.Forward(x), y.Narrow(1, 0, 1)
	learns := tensor.Arange(Folds).Reshape(Folds, 1).Ne(y.Index(tensor.Ellipsis(), 1)) // (Folds, rows)
	total := tensor.Zeros()
	for i, e := range t.Learners {
		outputs := e.Forward(inputs)
		var losses *tensor.Tensor
		if t.Mean == nil {
			losses = tensor.Where(target.Eq(tensor.Arange(outputs.Dim(-1))), outputs.LogSoftmax(-1).Neg(), 0)
		} else {
			losses = outputs.Sub(target.Sub(t.Mean).Div(t.Std)).Square()
		}
		total = total.Add(t.penalty(e, recipes[i]))
		total = total.Add(tensor.Where(learns, losses.Sum(-1), 0).Mean(1).Sum())
	}
	return total
}

// penalty returns an expert's for each row. It falls more slowly than 1/rows, as the noise in a gradient does.
func (t *training) penalty(e *Expert, r recipe) *tensor.Tensor {
	rows, squares := float64(len(t.order)), e.Layers[0].Weight.Square().Sum(-1) // (Folds, inputs)
	lasso := squares.Add(1e-6).Sqrt().Sum().Mul(r.lasso * math.Pow(rows/2000, 0.25))
	return squares.Sum().Mul(r.ridge).Add(lasso).Mul(t.Noise).Div(rows)
}

// keepBetter gives the network the weights of the learners that beat its experts, and finds the experts' shares.
func (t *training) keepBetter() {
	held := t.heldOut()
	for i, answers := range t.crossValidate(t.Learners) {
		if t.meanLoss(t.scores(answers)) < t.meanLoss(t.scores(held[i])) {
			held[i] = answers
			for j, l := range t.Learners[i].Layers {
				t.Experts[i].Layers[j].Weight.Assign(l.Weight.Detach())
				t.Experts[i].Layers[j].Bias.Assign(l.Bias.Detach())
			}
		}
	}
	t.Shares.Assign(tensor.NewAs(tensor.Float32, t.bestShares(), len(held)))
	if t.Mean != nil {
		least := math.Inf(1)
		for _, answers := range held {
			least = min(least, t.meanLoss(t.scores(answers)))
		}
		t.Noise.Assign(tensor.Full(math.Sqrt(least) / t.Std.Item()))
	}
}

// bestShares adds, again and again, the expert that most improves the mean of those so far
// (Caruana et al., "Ensemble Selection from Libraries of Models", 2004).
func (t *training) bestShares() []float64 {
	const rounds = 10
	var scores [][]float64
	for _, answers := range t.heldOut() {
		scores = append(scores, t.scores(answers))
	}
	shares, losses, mean := make([]float64, len(scores)), make([]float64, len(scores)), make([]float64, len(t.truth))
	for round := range rounds {
		with := func(expert int) []float64 {
			mixed := slices.Clone(mean)
			for i, score := range scores[expert] {
				mixed[i] += (score - mean[i]) / float64(round+1)
			}
			return mixed
		}
		best := 0
		for e := range scores {
			if losses[e] = t.meanLoss(with(e)); losses[e] < losses[best] {
				best = e
			}
		}
		mean, shares[best] = with(best), shares[best]+1.0/rounds
	}
	return shares
}

// scores returns what the loss of each row depends on: the probability of its class, or the error in its quantity.
func (t *training) scores(answers []float64) []float64 {
	scores, outputs := make([]float64, len(t.truth)), len(answers)/len(t.truth)
	for i, truth := range t.truth {
		if t.Mean == nil {
			scores[i] = answers[i*outputs+int(truth)]
		} else {
			scores[i] = answers[i] - truth
		}
	}
	return scores
}

func (t *training) meanLoss(scores []float64) (sum float64) {
	for _, score := range scores {
		if t.Mean == nil {
			sum -= math.Log(max(score, 1e-7))
		} else {
			sum += score * score
		}
	}
	return sum / float64(len(scores))
}

// heldOut returns t.held, which it computes after a checkpoint has been restored.
func (t *training) heldOut() [][]float64 {
	if t.held == nil {
		t.held = t.crossValidate(t.Experts)
	}
	return t.held
}

// crossValidate returns each expert's answers, row by row, from the member that has not learnt from it.
func (t *training) crossValidate(experts []*Expert) [][]float64 {
	outputs, all := experts[0].Layers[0].Bias.Dim(-1), make([][]float64, len(experts))
	for i := range all {
		all[i] = make([]float64, len(t.order)*outputs)
	}
	for rows := range slices.Chunk(t.order, Folds*512) {
		each := (len(rows) + Folds - 1) / Folds
		padded := append(slices.Clone(rows), make([]int, each*Folds-len(rows))...)
		answers := make([]*tensor.Tensor, len(experts))
		tensor.NoGrad(func() {
			inputs := t.Encoding.Forward(t.rows.X.Index(tensor.New(padded, each, Folds).T())) // (Folds, each, inputs)
			for i, e := range experts {
				answers[i] = t.answers(e.Forward(inputs)).Transpose(0, 1)
			}
		})
		tensor.Realize(answers...)
		for i := range experts {
			values := answers[i].Float64s()
			for place, row := range rows {
				copy(all[i][row*outputs:][:outputs], values[place*outputs:])
			}
		}
	}
	return all
}
