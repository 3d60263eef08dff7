package handle

import "slices"

// An observation is what the observers of one run may have kept.
type observation struct {
	happened bool
	open     bool // one is running
	vars     []*Var
}

// Observe runs fn, which may keep the shown handles and those that it makes. In a trace they become results of the run.
func Observe(fn func(), shown []*Var) {
	if t := currentTrace(); t != nil {
		t.tracer.SideEffect()
		o, wasOpen := &t.observation, t.observation.open
		o.happened, o.open, o.vars = true, true, append(o.vars, shown...)
		defer func() { o.open = wasOpen }()
	}
	fn()
}

// TakeObserved returns the run's own handles that its observers may have kept, and whether it had any observer.
func (t *Context) TakeObserved() (vars []*Var, observed bool) {
	o := t.observation
	t.observation = observation{}
	return slices.DeleteFunc(o.vars, func(v *Var) bool { return t.IsOutside(v) || v.Glance().InLoop || v.Glance().PerSample }), o.happened
}
