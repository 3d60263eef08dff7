package metal

import "github.com/tinyrepl/tinyrepl/accel"

// A dispatch is a launch of some of a kernel's groups.
type dispatch struct {
	accel.Launch
	first, groups int
}

func (p dispatch) cost() float64 { return p.Code.(*kernel).cost * float64(p.groups) }

// minGroups is the fewest that are cut from a launch. Fewer would leave cores idle, and take no less time.
const minGroups = 128

// dispatches cuts each launch that costs more than a budget.
func dispatches(launches []accel.Launch, budget float64) (all []dispatch) {
	for _, l := range launches {
		k := l.Code.(*kernel)
		most := max(int(min(budget/k.cost, float64(k.Groups))), minGroups)
		for first := 0; first < k.Groups; first += most {
			all = append(all, dispatch{l, first, min(most, k.Groups-first)})
		}
	}
	return all
}
