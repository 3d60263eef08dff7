package remote

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A device is the near end of one link. To connect again makes another.
type device struct {
	*link
	offer offer
	ids   atomic.Int64

	allocating sync.Mutex
	credit     int
}

func open(host, name string) (accel.Device, error) {
	s, err := logIn(host)
	if err != nil {
		return nil, err
	}
	return openOver(s, name)
}

func openOver(s *ssh, name string) (accel.Device, error) {
	l := newLink(strings.TrimSuffix("remote:"+s.host+"/"+name, "/"), s)
	c, err := l.ask(&request{Verb: openVerb, Name: name})
	if err == nil && c.Offer == nil {
		err = errors.New("the far side has not described its device")
	}
	if err != nil {
		l.lose(err)
		if lost, ok := errors.AsType[*loss](err); ok {
			err = lost.cause
		}
		return nil, err
	}
	return &device{link: l, offer: *c.Offer, credit: c.Credit}, nil
}

// newIDs returns the first of so many.
func (d *device) newIDs(count int) id { return id(d.ids.Add(int64(count))) - id(count) + 1 }

func (d *device) Target() ir.Target { return d.offer.Target }

func (d *device) Identity() string { return d.offer.Identity }

func (d *device) MaxBlock() int { return d.offer.MaxBlock }

func (d *device) SelfTest() error {
	if d.offer.SelfTest == "" {
		return nil
	}
	return errors.New(d.offer.SelfTest)
}

// A handle is something that lies at the far end of a link. It is the accel.Block.
type handle struct {
	link *link
	id   id
}

func (h handle) free() {
	_ = h.link.stream(&request{Verb: freeVerb, ID: h.id}) // if the link is lost, so is this
}

// idOf refuses what belongs to an earlier link, where the same number meant something else.
func (d *device) idOf(h handle) (id, error) {
	if h.link != d.link {
		return 0, fmt.Errorf("a tensor was on %s before its link was lost, and is gone; make or load it again", h.link.name)
	}
	return h.id, nil
}

func (d *device) spanOf(s accel.Span) (span, error) {
	block, err := d.idOf(s.Block.(handle))
	return span{block, s.Offset, s.Size}, err
}

// minCharge is what the smallest allocation may take of a device's memory.
const minCharge = 4 << 10

func (d *device) Alloc(bytes int) (accel.Block, error) {
	d.allocating.Lock()
	defer d.allocating.Unlock()
	h := handle{d.link, d.newIDs(1)}
	if charge := max(bytes, minCharge); charge <= d.credit && bytes <= d.offer.MaxBlock {
		d.credit -= charge
		return h, d.stream(&request{Verb: allocVerb, ID: h.id, Bytes: bytes})
	}
	c, err := d.ask(&request{Verb: tryAllocVerb, ID: h.id, Bytes: bytes})
	if d.credit = 0; c != nil {
		d.credit = c.Credit
	}
	if err != nil {
		h.free() // which may yet be allocated, if the wait was interrupted
		return nil, err
	}
	return h, nil
}

func (d *device) Free(b accel.Block) { b.(handle).free() }

func (d *device) Renew(b accel.Block) {
	if block, err := d.idOf(b.(handle)); err == nil && d.offer.Survives {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.renewed = append(d.renewed, block)
	}
}

func (d *device) Lost(s accel.Span) bool { return s.Block.(handle).link.Err() != nil }

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	to, err := d.spanOf(dst)
	if err = cmp.Or(err, d.Err()); err != nil {
		return err
	}
	d.pace(dst.Size)
	data := make([]byte, dst.Size)
	if err := fill(data); err != nil {
		return err
	}
	return d.stream(&request{Verb: writeVerb, Span: to, data: data})
}

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	from, err := d.spanOf(src)
	if err != nil {
		return err
	}
	c, err := d.ask(&request{Verb: readVerb, Span: from})
	if err != nil {
		return err
	}
	return use(c.data)
}

func (d *device) Copy(dst, src accel.Span) error {
	to, err := d.spanOf(dst)
	from, other := d.spanOf(src)
	if err = cmp.Or(err, other); err != nil {
		return err
	}
	d.pace(runCost / 16)
	return d.stream(&request{Verb: copyVerb, Span: to, From: from})
}

// A code is the accel.Code.
type code struct{ handle }

// String fetches the source.
func (c *code) String() string {
	defer runtime.KeepAlive(c)
	answer, err := c.link.ask(&request{Verb: sourceVerb, ID: c.id})
	if err != nil {
		return err.Error()
	}
	return answer.Text
}

func (d *device) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	r, codes := &request{Verb: compileVerb, ID: d.newIDs(len(kernels))}, make([]accel.Code, len(kernels))
	for i, k := range kernels {
		c := &code{handle{d.link, r.ID + id(i)}}
		runtime.AddCleanup(c, handle.free, c.handle)
		codes[i], r.Kernels = c, append(r.Kernels, flatten(k))
	}
	defer runtime.KeepAlive(codes)
	if _, err := d.ask(r); err != nil {
		return nil, err
	}
	return codes, nil
}

// launchesOf returns launches as they are sent. Their code must be kept alive until then.
func (d *device) launchesOf(launches []accel.Launch) ([]launch, error) {
	sent := make([]launch, len(launches))
	for i, l := range launches {
		kernel, err := d.idOf(l.Code.(*code).handle)
		sent[i] = launch{kernel, make([]span, len(l.Args))}
		for j := 0; j < len(l.Args) && err == nil; j++ {
			sent[i].Args[j], err = d.spanOf(l.Args[j])
		}
		if err != nil {
			return nil, err
		}
	}
	return sent, nil
}

func (d *device) Run(launches []accel.Launch) error {
	defer runtime.KeepAlive(launches)
	sent, err := d.launchesOf(launches)
	if err != nil {
		return err
	}
	d.pace(runCost)
	return d.stream(&request{Verb: runVerb, Launches: sent})
}

func (d *device) Time(l accel.Launch) (time.Duration, error) {
	defer runtime.KeepAlive(l)
	sent, err := d.launchesOf([]accel.Launch{l})
	if err != nil {
		return 0, err
	}
	c, err := d.ask(&request{Verb: timeVerb, Launches: sent})
	if err != nil {
		return 0, err
	}
	return c.Took, nil
}

// A recording is a list of launches that the far side keeps, so that a run sends only the arguments that differ from the last.
type recording struct {
	handle
	device *device

	mu   sync.Mutex
	args [][]span // as the far side has them
}

func (d *device) Record(launches []accel.Launch) (accel.Recording, error) {
	defer runtime.KeepAlive(launches)
	sent, err := d.launchesOf(launches)
	if err != nil {
		return nil, err
	}
	r := &recording{handle: handle{d.link, d.newIDs(1)}, device: d}
	for _, l := range sent {
		r.args = append(r.args, append([]span(nil), l.Args...))
	}
	return r, d.stream(&request{Verb: recordVerb, ID: r.id, Launches: sent})
}

func (r *recording) Run(launches []accel.Launch) error {
	r.link.pace(runCost)
	r.mu.Lock()
	defer r.mu.Unlock()
	var changes []change
	for i, l := range launches {
		for j, arg := range l.Args {
			now, err := r.device.spanOf(arg)
			if err != nil {
				return err
			}
			if now != r.args[i][j] {
				changes = append(changes, change{i, j, now})
			}
		}
	}
	for _, c := range changes {
		r.args[c.Launch][c.Arg] = c.To
	}
	return r.link.stream(&request{Verb: replayVerb, ID: r.id, Changes: changes})
}

func (r *recording) Free() { r.free() }
