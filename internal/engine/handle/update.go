package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Update is a step of training. It commits what rule returns for each handle, unless that is nil, and computes the losses
// behind their gradients in the same plan. With a key, rule must follow from that, the handles and their gradients alone.
func Update(op string, key any, vars []*Var, rule func() []*graph.Node) {
	checkNotInStep(op)
	t, trained := currentTrace(), make([]*Var, 0, len(vars))
	for i, v := range vars {
		if v.grad.Load() != nil || v.Has(Parameter) {
			v.checkTrainable(t, op, i)
			trained = append(trained, v)
		}
	}
	losses, reached := Passes(trained)
	if slices.ContainsFunc(trained, func(v *Var) bool { return v.Has(BesideClosure) }) {
		checkRegistered(op, reached)
	}
	changed, values := make([]*Var, 0, len(vars)), make([]*graph.Node, 0, len(vars))
	for i, value := range applyRule(t, key, vars, trained, rule) {
		if value != nil {
			changed, values = append(changed, vars[i]), append(values, value)
		}
	}
	Commit(changed, values, losses...)
}

// applyRule returns what rule does, which the caller may not change.
func applyRule(t *Context, key any, vars, trained []*Var, rule func() []*graph.Node) (values []*graph.Node) {
	if t == nil || key == nil {
		internally(func() { values = rule() })
		return values
	}
	inputs := make([]*graph.Node, 0, len(vars)+len(trained))
	for _, v := range vars {
		inputs = append(inputs, v.peek(t))
	}
	for _, v := range trained {
		inputs = append(inputs, v.GradVar().lookup(t, (*Var).Glance))
	}
	return t.Memoize(graph.Key{Name: "update", Mode: CurrentMode(), Owner: key}, inputs, true, rule)
}

// checkTrainable panics if the gradient of v, which is parameter i of a step, is stale or has gone astray.
func (v *Var) checkTrainable(t *Context, op string, i int) {
	v.checkGrad(op)
	switch hasGradient := v.gradIn(t) != nil; {
	case !v.Has(feeds):
	case !hasGradient && v.IsLeaf():
		panic(graph.Errorf(op, "parameter %d has no gradient, since none passes through Assign to another parameter; "+
			"compute with the value itself, or Detach it before it is assigned", i))
	default:
		v.Set(feeds, false)
	}
}

// checkRegistered panics if a loss has reached a weight that only a closure holds.
func checkRegistered(op string, reached []*Var) {
	for _, v := range reached {
		if v.Has(enclosed) && !v.Has(Registered) && v.IsLeaf() {
			panic(graph.Errorf(op, "a weight of shape %s would not be trained, since only an nn.Func holds it, where nn.Parameters cannot see it; "+
				"hold it in a field of the model, or freeze it", graph.Tuple(v.Peek().Shape)))
		}
	}
}
