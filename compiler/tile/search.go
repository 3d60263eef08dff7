package tile

import (
	"cmp"
	"math"
	"slices"
)

// A Search steers the decisions of planning, which are numbered in the order in which they come up, and notes
// what each had to offer. Every option must give right results. A nil Search leaves all to the rules, at no cost.
type Search struct {
	Choices []int       // for each decision: 0 or nothing for what the rules say, or else one more than the number of an option
	costs   [][]float64 // of the options of each decision so far
}

const maxOptions = 12

// Weigher starts a decision among options whose costs are estimated. Each call of the result is an option, and returns the
// cost to compare it by: its own, or one that nothing beats if it is chosen. An infinite cost rules an option out.
func (s *Search) Weigher() func(cost float64) float64 {
	if s == nil {
		return func(cost float64) float64 { return cost }
	}
	decision := len(s.costs)
	s.costs = append(s.costs, nil)
	return func(cost float64) float64 {
		s.costs[decision] = append(s.costs[decision], cost)
		if decision < len(s.Choices) && s.Choices[decision] == len(s.costs[decision]) && !math.IsInf(cost, 1) {
			return math.Inf(-1)
		}
		return cost
	}
}

// Either decides between what the rules say and some others.
func (s *Search) Either(rule int, others ...int) int {
	weigh := s.Weigher()
	for _, other := range others {
		if weigh(0) < 0 {
			rule = other
		}
	}
	return rule
}

// Flip decides a matter of yes or no.
func (s *Search) Flip(rule bool) bool { return rule != (s.Either(0, 1) == 1) }

// Vary decides between a number and those a few doublings or halvings away, kept within bounds.
func (s *Search) Vary(rule, least, most int) int {
	others := []int{rule / 8, rule / 4, rule / 2, rule * 2, rule * 4, rule * 8}
	for i, x := range others {
		others[i] = max(least, min(x, most))
	}
	return s.Either(rule, others...)
}

// Options returns for each decision that came up the choices that are worth trying, the most promising first.
func (s *Search) Options() [][]int {
	options := make([][]int, len(s.costs))
	for d, costs := range s.costs {
		for i, cost := range costs {
			if !math.IsInf(cost, 1) {
				options[d] = append(options[d], i+1)
			}
		}
		slices.SortStableFunc(options[d], func(a, b int) int { return cmp.Compare(costs[a-1], costs[b-1]) })
		options[d] = options[d][:min(len(options[d]), maxOptions)]
	}
	return options
}
