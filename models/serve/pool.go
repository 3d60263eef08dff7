package serve

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// poolTokens is about how many go through a model at once. It bounds what a client that has hung up can still cost.
const poolTokens = 2048

// A pool runs the inputs of many requests together. Nothing waits for a batch to fill: what comes during one makes the next.
// The requests take turns to add an input to it, so that a large one does not hold up a small one.
type pool[In, Out any] struct {
	run func(context.Context, ...In) ([]Out, error)

	mu      sync.Mutex
	waiting []*order[In, Out]
	running bool
}

// An order is the inputs of one request.
type order[In, Out any] struct {
	ctx     context.Context
	inputs  []In
	tokens  []int // of each input
	taken   int   // how many have been put in a batch
	outputs []Out
	done    chan error
}

func (p *pool[In, Out]) do(ctx context.Context, inputs []In, tokens []int) ([]Out, error) {
	o := &order[In, Out]{ctx: ctx, inputs: inputs, tokens: tokens, done: make(chan error, 1)}
	p.mu.Lock()
	if p.waiting = append(p.waiting, o); !p.running {
		p.running = true
		go p.work()
	}
	p.mu.Unlock()
	select {
	case err := <-o.done:
		return o.outputs, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// next returns a batch, and the order of each input. If it is empty, the pool has stopped running.
func (p *pool[In, Out]) next() (inputs []In, owners []*order[In, Out]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for tokens := 0; tokens < poolTokens && len(p.waiting) > 0; {
		o := p.waiting[0]
		if p.waiting[0], p.waiting = nil, p.waiting[1:]; o.ctx.Err() != nil {
			continue
		}
		inputs, owners, tokens = append(inputs, o.inputs[o.taken]), append(owners, o), tokens+max(o.tokens[o.taken], 1)
		if o.taken++; o.taken < len(o.inputs) {
			p.waiting = append(p.waiting, o)
		}
	}
	p.running = len(inputs) > 0
	return inputs, owners
}

func (p *pool[In, Out]) work() {
	for inputs, owners := p.next(); len(inputs) > 0; inputs, owners = p.next() {
		outputs, err := p.runFor(inputs, owners)
		for i, o := range owners {
			if err == nil {
				o.outputs = append(o.outputs, outputs[i])
			}
			if err != nil && !slices.Contains(owners[:i], o) || len(o.outputs) == len(o.inputs) {
				p.end(o, err)
			}
		}
	}
}

func (p *pool[In, Out]) end(o *order[In, Out], err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = slices.DeleteFunc(p.waiting, func(other *order[In, Out]) bool { return other == o })
	o.done <- err
}

// runFor runs a batch for as long as anyone wants it.
func (p *pool[In, Out]) runFor(inputs []In, owners []*order[In, Out]) (outputs []Out, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var gone atomic.Int64
	for _, o := range owners {
		defer context.AfterFunc(o.ctx, func() {
			if gone.Add(1) == int64(len(owners)) {
				cancel()
			}
		})()
	}
	defer catch(&err)
	return p.run(ctx, inputs...)
}
