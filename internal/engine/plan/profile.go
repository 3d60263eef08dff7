package plan

import (
	"encoding/binary"
	"os"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

func init() {
	if debugLevel() >= debugTimes {
		profile.Listen(profile.Printer{})
	}
	if dir := os.Getenv("TINY_PROFILE"); dir != "" {
		profile.Listen(&profile.Files{Dir: dir, Failed: func(err error) { fault.Warn("TINY_PROFILE: %v", err) }})
	}
}

// key returns the key of a subgraph's plan. One that is profiled names the sites of its nodes, so other sites need another.
func (g *Subgraph) key(profiled bool) []byte {
	key := appendInts(append(make([]byte, 0, len(g.signature)+2*len(g.numbers)+8), g.signature...), g.numbers)
	if !profiled {
		return key
	}
	key = append(key, 0xff)
	for _, e := range g.entries {
		if e.input < 0 {
			key = binary.AppendUvarint(key, uint64(e.node.Site()))
		}
	}
	return key
}

var profiledPlans atomic.Int64

// describe returns what a profile says of the plan's steps, but for their times.
func (p *Plan) describe(steps []compiler.Step) *profile.Run {
	run := &profile.Run{Plan: profiledPlans.Add(1)}
	for i, s := range steps {
		d := p.steps[i].device
		l := profile.Launch{Name: p.steps[i].name, Site: profile.Describe(s.Site), Device: d.Name, Tasks: 1, Flops: float64(s.Flops), Bytes: float64(s.Bytes)}
		for j, b := range s.Args {
			if s.Writes(j) {
				l.Writes = append(l.Writes, b)
			}
			if s.Kernel != nil || s.Loop != nil || j > 0 {
				l.Reads = append(l.Reads, b)
			}
		}
		if s.Kernel != nil {
			l.Tasks = s.Kernel.Tasks
		} else if s.Loop == nil {
			l.Bytes = float64(2 * p.slots[s.Args[0]].bytes)
		}
		l.Floor = floor(d, l.Flops, l.Bytes)
		run.Launches = append(run.Launches, l)
	}
	return run
}

// A timedRun does a plan's steps one at a time.
type timedRun struct {
	*runner
	profile.Run
}

// perform is runner.perform for the steps that come next. It reports the run after the last.
func (r *timedRun) perform(steps []step, spans []accel.Span) {
	for i, s := range steps {
		l := r.described.Launches[len(r.Launches)]
		if s.code == nil {
			device.Check(s.device.Wait())
			l.Start = time.Now()
			r.runner.perform(steps[i:i+1], spans)
			device.Check(s.device.Wait())
			if l.Took = time.Since(l.Start); s.loop == nil && s.host == nil && spans[s.args[0]] == spans[s.args[1]] {
				l.Bytes, l.Floor = 0, 0 // the output has taken over the input's buffer
			}
		} else {
			var err error
			l.Start = time.Now()
			l.Took, err = s.device.Time(launchOf(s.code.Code, s.args, spans))
			device.Check(err)
			stats.Launches.Add(1)
		}
		if r.Launches = append(r.Launches, l); len(r.Launches) == len(r.steps) {
			profile.Report(r.Run)
		}
	}
}

func launchOf(code accel.Code, args []int, spans []accel.Span) accel.Launch {
	launch := accel.Launch{Code: code}
	for _, b := range args {
		launch.Args = append(launch.Args, spans[b])
	}
	return launch
}
