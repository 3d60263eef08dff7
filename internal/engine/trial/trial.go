// Package trial chooses the default device: a GPU that agrees with the CPU in a short check and is faster, or else the CPU.
// It runs its programs without the engine, so a driver that hangs holds none of the engine's locks.
package trial

import (
	"errors"
	"os"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// A Finding is what has been learnt of a device, or of a back end that could not list its own.
type Finding struct {
	Name   string
	Reason string
	Fault  bool // something is wrong that the user should hear of
	Unsafe bool // even asking the back end for its devices may end the process, or never return
}

// A Choice is a device, and how it came to be chosen.
type Choice struct {
	Name     string
	Findings []Finding
}

// Choose opens the first GPU that has passed its trial, and otherwise chooses the CPU. The processes that a
// launcher has started on one machine, numbered by local, take such GPUs in turn.
func Choose(local int, open func(name string) error) (c Choice) {
	take := func(name string) bool {
		err := open(name)
		if c.Name = name; err != nil {
			c.Findings = append(c.Findings, Finding{Name: name, Reason: err.Error(), Fault: true})
		}
		return err == nil
	}
	for _, b := range accel.GPUs() {
		if b.Likely == nil || !b.Likely() {
			continue
		}
		var fit []string
		for i, info := range c.survey(b) {
			if info.Emulated {
				continue
			}
			name, v := b.DeviceName(i), judge(b, i, info)
			if c.Findings = append(c.Findings, Finding{Name: name, Reason: v.Reason, Fault: v.Outcome > slower}); v.Outcome != passed {
				continue
			}
			if fit = append(fit, name); len(fit) > local && take(name) {
				return c
			}
		}
		if 0 < len(fit) && len(fit) <= local && take(fit[local%len(fit)]) {
			return c
		}
	}
	c.Name = "cpu"
	return c
}

// survey lists a back end's devices, unless its driver is known not to survive that.
func (c *Choice) survey(b accel.BackEnd) []accel.Info {
	var found []accel.Info
	var failure error
	v := driverRecordOf(b).decide("starting its driver", func() verdict {
		found, failure = b.List()
		return verdict{Outcome: started}
	})
	if v.Outcome != started {
		c.Findings = append(c.Findings, Finding{Name: b.Name, Reason: v.Reason, Fault: true, Unsafe: true})
		return nil
	}
	if errors.Is(failure, accel.ErrDriver) { // what is merely missing matters only to someone who asks for this back end
		c.Findings = append(c.Findings, Finding{Name: b.DeviceName(len(found)), Reason: failure.Error(), Fault: true})
	}
	return found
}

// judge returns the verdict on a device, which it shares with all of the same model.
func judge(b accel.BackEnd, index int, info accel.Info) verdict {
	r := recordOf(b, info)
	if v := r.ofEveryBuild().get(); v.Outcome == failed {
		return v
	}
	return r.decide("its check", func() verdict {
		gpu, err := b.Open(index)
		if err != nil {
			return troubled(err)
		}
		cpu, err := accel.Open("cpu")
		if err != nil {
			return troubled(err)
		}
		fault.Note("tinyrepl: checking %s (%s) against the CPU, once for this driver and build", b.DeviceName(index), info.Model)
		v := compare(gpu, cpu)
		if v.Outcome == passed {
			v = race(gpu, cpu)
		}
		if v.Outcome == slower {
			fault.Note("tinyrepl: passing over %s: %s", b.DeviceName(index), v.Reason)
		}
		return v
	})
}

func recordOf(b accel.BackEnd, info accel.Info) record {
	return newRecord(b.Name, info.Model, info.Driver)
}

func driverRecordOf(b accel.BackEnd) record {
	host, _ := os.Hostname() // machines that share a cache need not wait for each other
	return newRecord(b.Name, host)
}

// Review takes in the results of a fuller check, by device: whether each agreed with the CPU. The model of
// one that did gets a new trial. That of one that did not is the default in no build, until it agrees or has a new driver.
func Review(agreed map[string]bool) {
	for _, b := range accel.GPUs() {
		var rejected []record
		for name, ok := range agreed {
			kind, index, err := accel.ParseName(name)
			if err != nil || kind != b.Name {
				continue
			}
			switch found, _ := b.List(); {
			case index >= len(found):
			case ok:
				driverRecordOf(b).forget()
				recordOf(b, found[index]).forget()
			default:
				rejected = append(rejected, recordOf(b, found[index]))
			}
		}
		for _, r := range rejected { // last, since another of the same model may have agreed
			r.ofEveryBuild().put(verdict{Outcome: failed, Reason: "it failed the full check" + remedy})
		}
	}
}
