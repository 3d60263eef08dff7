package diffusion

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Scheduler says how much noise an image has at each timestep, and how to take it away again. It is what scheduler_config.json
// says, with the meaning that diffusers gives it. Start from [DDPM] or [DDIM], and set Method to sample a trained model the other way.
//
// At timestep t an image x₀ has become √ᾱ·x₀ + √(1-ᾱ)·ε, where ε is normal noise and ᾱ is the product of 1-β up to t.
// The methods panic with a *tensor.Error if the settings make no sense.
type Scheduler struct {
	Method     string `json:"_class_name"`     // "DDPMScheduler" or "DDIMScheduler"
	Prediction string `json:"prediction_type"` // what the network gives: "epsilon", "sample" or "v_prediction"

	TrainSteps int       `json:"num_train_timesteps"`
	Schedule   string    `json:"beta_schedule"` // "linear", "scaled_linear", "sigmoid" or "squaredcos_cap_v2"
	BetaStart  float64   `json:"beta_start"`
	BetaEnd    float64   `json:"beta_end"`
	Betas      []float64 `json:"trained_betas"`          // if any, they stand for the schedule
	ZeroSNR    bool      `json:"rescale_betas_zero_snr"` // the last timestep is pure noise (Lin et al., 2023)

	Spacing string `json:"timestep_spacing"` // of the timesteps that sampling visits: "leading", "trailing" or "linspace"
	Offset  int    `json:"steps_offset"`     // added to the leading ones

	Clip         bool    `json:"clip_sample"` // each estimate of x₀ is kept within ±ClipRange
	ClipRange    float64 `json:"clip_sample_range"`
	Threshold    bool    `json:"thresholding"` // or is scaled by a quantile of its magnitudes, of MaxThreshold at most (Saharia et al., 2022)
	Quantile     float64 `json:"dynamic_thresholding_ratio"`
	MaxThreshold float64 `json:"sample_max_value"`

	Variance  string  `json:"variance_type"`    // of DDPM's noise: "fixed_small", "fixed_small_log", "fixed_large", "learned" or "learned_range"
	EndsClean bool    `json:"set_alpha_to_one"` // DDIM's last step leads to no noise, and not to that of timestep 0
	Eta       float64 `json:"-"`                // of DDIM's noise: from 0, which adds none, to 1, which adds as much as DDPM
}

const ddpm, ddim = "DDPMScheduler", "DDIMScheduler"

// DDPM returns the scheduler of Ho et al. (2020), with diffusers' defaults.
func DDPM() Scheduler {
	return Scheduler{
		Method: ddpm, Prediction: "epsilon", TrainSteps: 1000, Schedule: "linear", BetaStart: 1e-4, BetaEnd: 0.02, Spacing: "leading",
		Clip: true, ClipRange: 1, Quantile: 0.995, MaxThreshold: 1, Variance: "fixed_small", EndsClean: true,
	}
}

// DDIM returns the scheduler of Song et al. (2020), which trains as [DDPM] does and samples well in far fewer steps.
func DDIM() Scheduler {
	s := DDPM()
	s.Method = ddim
	return s
}

// AlphaBars returns ᾱ at each timestep: the share of an image's variance that is left.
func (s Scheduler) AlphaBars() []float64 {
	s.require()
	bars, left := make([]float64, s.TrainSteps), 1.0
	for t := range bars {
		left *= 1 - s.beta(t)
		bars[t] = left
	}
	if s.ZeroSNR {
		first, last := math.Sqrt(bars[0]), math.Sqrt(left)
		for t, bar := range bars {
			root := (math.Sqrt(bar) - last) * first / (first - last)
			bars[t] = root * root
		}
	}
	return bars
}

func (s Scheduler) beta(t int) float64 {
	between := func(start, end float64) float64 {
		return start + (end-start)*float64(t)/float64(max(s.TrainSteps-1, 1))
	}
	switch {
	case s.Betas != nil:
		return s.Betas[t]
	case s.Schedule == "linear":
		return between(s.BetaStart, s.BetaEnd)
	case s.Schedule == "scaled_linear":
		return math.Pow(between(math.Sqrt(s.BetaStart), math.Sqrt(s.BetaEnd)), 2)
	case s.Schedule == "sigmoid":
		return s.BetaStart + (s.BetaEnd-s.BetaStart)/(1+math.Exp(-between(-6, 6)))
	}
	signal := func(t int) float64 { return math.Cos((float64(t)/float64(s.TrainSteps) + 0.008) / 1.008 * math.Pi / 2) } // Nichol and Dhariwal, 2021
	return min(1-math.Pow(signal(t+1)/signal(t), 2), 0.999)
}

// Timesteps returns the timesteps that sampling visits in so many steps, from the noisiest. It panics unless that is from 1 to TrainSteps.
func (s Scheduler) Timesteps(steps int) []int {
	if s.require(); steps < 1 || steps > s.TrainSteps {
		panic(tensor.Errorf("Scheduler", "takes from 1 to %d steps, not %d", s.TrainSteps, steps))
	}
	visited, all := make([]int, steps), float64(s.TrainSteps)
	for i := range visited {
		switch left := steps - 1 - i; s.Spacing {
		case "leading":
			visited[i] = left*(s.TrainSteps/steps) + s.Offset
		case "linspace":
			visited[i] = int(math.RoundToEven(float64(left) * ((all - 1) / float64(max(steps-1, 1)))))
		case "trailing":
			stride := all - (all - all/float64(steps)) // rounded as in NumPy's arange, which decides the ties
			visited[i] = int(math.RoundToEven(all-float64(float64(i)*stride))) - 1
		}
	}
	if visited[0] >= s.TrainSteps {
		panic(tensor.Errorf("Scheduler", "%d steps with a steps_offset of %d pass the last timestep; take fewer", steps, s.Offset))
	}
	return visited
}

// AddNoise returns images x₀, (batch, ...), as they are at the timesteps t, which has an integer for each.
func (s Scheduler) AddNoise(x0, noise, t *tensor.Tensor) *tensor.Tensor {
	signal, sigma := s.scales(x0, t)
	return x0.Mul(signal).Add(noise.Mul(sigma))
}

// Loss returns the mean squared error of what a network predicted from [Scheduler.AddNoise] of the same arguments. A prediction
// of the sample is weighed by the signal-to-noise ratio, as in diffusers' training script, which makes it the error of the noise.
func (s Scheduler) Loss(predicted, x0, noise, t *tensor.Tensor) *tensor.Tensor {
	if predicted.Rank() > 1 && x0.Rank() > 1 && predicted.Dim(1) == 2*x0.Dim(1) {
		panic(tensor.Errorf("Loss", "a network that also predicts its variance cannot be trained by the squared error"))
	}
	switch signal, sigma := s.scales(x0, t); s.Prediction {
	case "sample":
		return predicted.MSELoss(x0, tensor.NoReduction()).Mul(signal.Div(sigma).Square()).Mean()
	case "v_prediction":
		return predicted.MSELoss(noise.Mul(signal).Sub(x0.Mul(sigma)))
	}
	return predicted.MSELoss(noise)
}

// scales returns √ᾱ and √(1-ᾱ) at the timesteps, in a shape that broadcasts against x.
func (s Scheduler) scales(x, t *tensor.Tensor) (signal, sigma *tensor.Tensor) {
	var table []float64
	for _, bar := range s.AlphaBars() {
		table = append(table, math.Sqrt(bar), math.Sqrt(1-bar))
	}
	rows := tensor.NewAs(x.DType(), table, s.TrainSteps, 2).To(x.Device()).Embedding(t.Reshape(-1))
	for rows.Rank() <= x.Rank() {
		rows = rows.Unsqueeze(1)
	}
	both := rows.Unbind(-1)
	return both[0], both[1]
}

// Step returns the images after step i of so many. x is the images before it, predicted what the network made of them at
// Timesteps(steps)[i], and noise is normal noise of their shape. DDIM with an Eta of 0 needs no noise, and takes nil.
func (s Scheduler) Step(predicted, x, noise *tensor.Tensor, i, steps int) *tensor.Tensor {
	bars, visited := s.AlphaBars(), s.Timesteps(steps)
	if i < 0 || i >= steps {
		panic(tensor.Errorf("Step", "there is no step %d among %d", i, steps))
	}
	t, next := visited[i], 1.0 // ᾱ after the step
	if s.Method == ddpm {
		if i+1 < steps {
			next = bars[visited[i+1]]
		}
		return s.stepDDPM(predicted, x, noise, bars[t], next, t == 0)
	}
	if earlier := t - s.TrainSteps/steps; earlier >= 0 { // whatever the spacing, as in diffusers
		next = bars[earlier]
	} else if !s.EndsClean {
		next = bars[0]
	}
	return s.stepDDIM(predicted, x, noise, bars[t], next)
}

// stepDDPM draws from the posterior of the less noisy images, given x and the estimate of x₀: equations 6 and 7 of Ho et al.
func (s Scheduler) stepDDPM(predicted, x, noise *tensor.Tensor, bar, next float64, last bool) *tensor.Tensor {
	var learned *tensor.Tensor
	if s.Variance == "learned" || s.Variance == "learned_range" {
		if predicted.Dim(1) != 2*x.Dim(1) {
			panic(tensor.Errorf("Step", "a variance that is %s needs a prediction of %d channels, not %d", s.Variance, 2*x.Dim(1), predicted.Dim(1)))
		}
		halves := predicted.Chunk(1, 2)
		predicted, learned = halves[0], halves[1]
	}
	x0, _ := s.estimate(predicted, x, bar)
	beta := 1 - bar/next
	mean := x0.Mul(math.Sqrt(next) * beta / (1 - bar)).Add(x.Mul(math.Sqrt(1-beta) * (1 - next) / (1 - bar)))
	if last {
		return mean
	}
	var deviation any
	switch small := max(beta*(1-next)/(1-bar), 1e-20); s.Variance {
	case "fixed_large":
		deviation = math.Sqrt(beta)
	case "learned":
		deviation = learned.Sqrt()
	case "learned_range": // from the small variance at -1 to the large at 1, by their logarithms
		deviation = learned.Add(1).Mul(math.Log(beta/small) / 2).Add(math.Log(small)).Div(2).Exp()
	default:
		deviation = math.Sqrt(small)
	}
	return mean.Add(needed(noise).Mul(deviation))
}

// stepDDIM is equation 12 of Song et al.
func (s Scheduler) stepDDIM(predicted, x, noise *tensor.Tensor, bar, next float64) *tensor.Tensor {
	x0, epsilon := s.estimate(predicted, x, bar)
	variance := s.Eta * s.Eta * (1 - next) / (1 - bar) * (1 - bar/next)
	y := x0.Mul(math.Sqrt(next)).Add(epsilon.Mul(math.Sqrt(max(1-next-variance, 0))))
	if s.Eta == 0 {
		return y
	}
	return y.Add(needed(noise).Mul(math.Sqrt(variance)))
}

func needed(noise *tensor.Tensor) *tensor.Tensor {
	if noise == nil {
		panic(tensor.Errorf("Step", "the scheduler adds noise, and was given none"))
	}
	return noise
}

// estimate returns the clean images and the noise that a prediction stands for.
func (s Scheduler) estimate(predicted, x *tensor.Tensor, bar float64) (x0, epsilon *tensor.Tensor) {
	if got, want := tensor.Shape(predicted.Shape()), tensor.Shape(x.Shape()); !slices.Equal(got, want) {
		panic(tensor.Errorf("Step", "the prediction has shape %s, and the images %s", got, want))
	}
	switch signal, sigma := math.Sqrt(bar), math.Sqrt(1-bar); s.Prediction {
	case "epsilon":
		x0, epsilon = x.Sub(predicted.Mul(sigma)).Div(signal), predicted
	case "sample":
		x0, epsilon = predicted, x.Sub(predicted.Mul(signal)).Div(sigma)
	case "v_prediction":
		x0, epsilon = x.Mul(signal).Sub(predicted.Mul(sigma)), predicted.Mul(signal).Add(x.Mul(sigma))
	}
	switch {
	case s.Threshold:
		flat := x0.Flatten(1)
		bound := flat.Abs().Quantile(s.Quantile, 1).Clamp(1, s.MaxThreshold).Unsqueeze(1)
		x0 = flat.Clamp(bound.Neg(), bound).Div(bound).Reshape(x.Shape()...)
	case s.Clip:
		x0 = x0.Clamp(-s.ClipRange, s.ClipRange)
	}
	return x0, epsilon
}

func (s Scheduler) require() {
	if err := s.check(); err != nil {
		panic(tensor.Errorf("Scheduler", "%v", err))
	}
}

// check returns what makes no sense in the settings, under the keys that they have in a file.
func (s Scheduler) check() error {
	for _, key := range []struct{ name, value, choices string }{
		{"the method", s.Method, ddpm + ", " + ddim},
		{"prediction_type", s.Prediction, "epsilon, sample, v_prediction"},
		{"beta_schedule", s.Schedule, "linear, scaled_linear, sigmoid, squaredcos_cap_v2"},
		{"timestep_spacing", s.Spacing, "leading, trailing, linspace"},
		{"variance_type", s.Variance, "fixed_small, fixed_small_log, fixed_large, learned, learned_range"},
	} {
		if !slices.Contains(strings.Split(key.choices, ", "), key.value) {
			return fmt.Errorf("%s %q is not supported; these are: %s", key.name, key.value, key.choices)
		}
	}
	const most = 1 << 20
	outside := func(x float64) bool { return !(0 <= x && x <= 1) }
	switch {
	case s.TrainSteps < 1 || s.TrainSteps > most:
		return fmt.Errorf("num_train_timesteps is %d, and must be from 1 to %d", s.TrainSteps, most)
	case s.Betas != nil && len(s.Betas) != s.TrainSteps:
		return fmt.Errorf("there are %d trained_betas for %d timesteps", len(s.Betas), s.TrainSteps)
	case outside(s.BetaStart) || outside(s.BetaEnd) || slices.ContainsFunc(s.Betas, outside):
		return fmt.Errorf("beta_start (%v), beta_end (%v) and any trained_betas must be from 0 to 1", s.BetaStart, s.BetaEnd)
	case s.Offset < 0:
		return fmt.Errorf("steps_offset %d is negative", s.Offset)
	case s.Clip && !(s.ClipRange > 0):
		return fmt.Errorf("clip_sample_range %v is not positive", s.ClipRange)
	case s.Threshold && (outside(s.Quantile) || !(s.MaxThreshold > 0)):
		return fmt.Errorf("dynamic_thresholding_ratio %v must be from 0 to 1, and sample_max_value %v positive", s.Quantile, s.MaxThreshold)
	case outside(s.Eta):
		return fmt.Errorf("eta %v is not from 0 to 1", s.Eta)
	}
	return nil
}
