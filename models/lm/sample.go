package lm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// sampler returns the function that chooses a token by its logits.
func (s settings) sampler() func(logits []float32) (int, error) {
	var random *rand.Rand
	var kept []candidate
	if s.seed != nil {
		var key [32]byte // ChaCha8's first draws, unlike those of simpler generators, are unrelated for seeds that are close
		binary.LittleEndian.PutUint64(key[:], *s.seed)
		random = rand.New(rand.NewChaCha8(key))
	} else if s.temperature > 0 {
		seed := tensor.RandInt(0, math.MaxInt32, 2).Ints()
		random = rand.New(rand.NewPCG(uint64(seed[0]), uint64(seed[1])))
	}
	return func(logits []float32) (int, error) {
		best, peak := greatest(logits)
		if math.IsNaN(float64(peak)) || math.IsInf(float64(peak), 0) {
			return 0, errors.New("the model's logits are not finite")
		}
		if s.temperature == 0 {
			return best, nil
		}
		kept = s.candidates(kept[:0], logits, peak)
		return kept[reach(kept, random.Float64()*mass(kept))].id, nil
	}
}

// greatest returns the first of the greatest logits, or of the NaNs. It is several times as fast as slices.Max.
func greatest(logits []float32) (id int, peak float32) {
	peak = float32(math.Inf(-1))
	for i, logit := range logits {
		if !(logit <= peak) {
			if id, peak = i, logit; math.IsNaN(float64(logit)) {
				break
			}
		}
	}
	return id, peak
}

type candidate struct {
	id     int
	weight float64 // in proportion to its probability
}

// candidates returns the tokens that may be drawn, in the room of an empty slice.
func (s settings) candidates(all []candidate, logits []float32, peak float32) []candidate {
	const fewTop = 256 // tokens, which are found sooner than all are weighed
	temperature := s.temperature
	if s.coolLast {
		temperature = 1
	}
	weigh := func(id int) { all = append(all, candidate{id, math.Exp(float64(logits[id]-peak) / temperature)}) }
	if 0 < s.topK && s.topK < min(len(logits), fewTop) {
		for _, id := range generation.Likeliest(s.topK, logits) {
			weigh(id)
		}
	} else {
		all = slices.Grow(all, len(logits))
		for id := range logits {
			weigh(id)
		}
	}
	if 0 < s.topK && s.topK < len(all) {
		all = likeliest(all, func(top []candidate) bool { return len(top) >= s.topK })[:s.topK]
	}
	if s.topP < 1 {
		goal := s.topP * mass(all)
		all = likeliest(all, func(top []candidate) bool { return mass(top) >= goal })
		all = all[:reach(all, goal)+1]
	}
	if s.minP > 0 {
		all = slices.DeleteFunc(all, func(c candidate) bool { return c.weight < s.minP }) // the likeliest weighs 1
	}
	if s.coolLast {
		for i, c := range all {
			all[i].weight = math.Pow(c.weight, 1/s.temperature)
		}
	}
	return all
}

// likeliest returns enough of the heaviest candidates, in order. It lowers a bar until enough pass,
// since to sort a whole vocabulary would take as long as a small model does.
func likeliest(all []candidate, enough func(top []candidate) bool) (top []candidate) {
	for bar := 0.1; len(top) == 0 || len(top) < len(all) && !enough(top); bar *= bar {
		top = top[:0]
		for _, c := range all {
			if c.weight >= bar {
				top = append(top, c)
			}
		}
	}
	slices.SortStableFunc(top, func(a, b candidate) int { return cmp.Compare(b.weight, a.weight) })
	return top
}

func mass(candidates []candidate) (sum float64) {
	for _, c := range candidates {
		sum += c.weight
	}
	return sum
}

// reach returns the index of the candidate with which the weights add up to goal.
func reach(candidates []candidate, goal float64) int {
	sum := 0.0
	for i, c := range candidates {
		if sum += c.weight; sum >= goal && sum > 0 {
			return i
		}
	}
	return len(candidates) - 1
}
