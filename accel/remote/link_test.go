package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A mock is a far device that holds bytes, and only takes time over its launches.
type mock struct {
	free       atomic.Int64 // bytes
	takes      time.Duration
	failure    error // of each run
	runs       atomic.Int64
	renewed    []accel.Block
	unloadable bool
}

type mockBlock struct {
	size int
	data []byte // as much as has been used
}

func (m *mock) Target() ir.Target { return ir.Target{} }

func (m *mock) Alloc(bytes int) (accel.Block, error) {
	if int64(bytes) > m.free.Load() {
		return nil, errors.New("out of memory")
	}
	m.free.Add(-int64(bytes))
	return &mockBlock{size: bytes}, nil
}

func (m *mock) Free(b accel.Block) { m.free.Add(int64(b.(*mockBlock).size)) }

func (m *mock) Write(dst accel.Span, fill func([]byte) error) error {
	b := dst.Block.(*mockBlock)
	b.data = append(b.data, make([]byte, max(dst.Offset+dst.Size-len(b.data), 0))...)
	return fill(b.data[dst.Offset:][:dst.Size])
}

func (m *mock) Read(src accel.Span, use func([]byte) error) error { return m.Write(src, use) }

func (m *mock) Copy(accel.Span, accel.Span) error { return nil }

func (m *mock) Compile(kernels []*ir.Kernel) (codes []accel.Code, _ error) {
	if m.unloadable {
		return nil, errors.New("no compiler")
	}
	for _, k := range kernels {
		codes = append(codes, bytes.NewBufferString(k.Name))
	}
	return codes, nil
}

func (m *mock) Run([]accel.Launch) error {
	time.Sleep(m.takes)
	m.runs.Add(1)
	return m.failure
}

func (m *mock) Wait() error { return nil }

func (m *mock) Renew(b accel.Block) { m.renewed = append(m.renewed, b) }

func (m *mock) Lost(accel.Span) bool { return false }

func (m *mock) lend(string) (Loan, error) {
	return Loan{Device: m, Time: func(accel.Launch) (time.Duration, error) { return m.takes, nil }}, nil
}

// A wire is the far side's output, which can be made to deliver nothing for some time.
type wire struct {
	io.Writer
	down atomic.Bool
}

func (w *wire) Write(data []byte) (int, error) {
	if w.down.Load() {
		return len(data), nil
	}
	return w.Writer.Write(data)
}

// A bench is a device whose far side is a mock in this process, on a clock that only waiting advances.
type bench struct {
	*device
	far    *mock
	wire   *wire
	served chan error
}

func onBench(t *testing.T, far *mock, test func(*testing.T, bench)) {
	synctest.Test(t, func(t *testing.T) {
		far.free.CompareAndSwap(0, 1<<30)
		farInput, input := io.Pipe()
		output, farOutput := io.Pipe()
		b := bench{far: far, wire: &wire{Writer: farOutput}, served: make(chan error, 1)}
		s := &ssh{host: "far", input: input, pipe: output, output: bufio.NewReader(output), ended: make(chan struct{})}
		close(s.ended) // there is no process to stop
		go func() { b.served <- Serve(farInput, b.wire, far.lend) }()
		_, err := readGreeting(s.output, io.Discard)
		d, other := openOver(s, "")
		must(t, err, other)
		b.device = d.(*device)
		defer time.Sleep(far.takes + time.Minute)
		defer b.lose(io.EOF)
		test(t, b)
	})
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, and should say %q", err, text)
	}
}

func (b bench) span(t *testing.T, bytes int) accel.Span {
	t.Helper()
	block, err := b.Alloc(bytes)
	must(t, err)
	return accel.Span{Block: block, Size: bytes}
}

func (b bench) put(s accel.Span, value byte) error {
	return b.Write(s, func(data []byte) error {
		copy(data, bytes.Repeat([]byte{value}, s.Size))
		return nil
	})
}

func (b bench) expect(s accel.Span, value byte) error {
	return b.Read(s, func(data []byte) error {
		if len(data) != s.Size || bytes.Count(data, []byte{value}) != s.Size {
			return fmt.Errorf("the bytes %.8x are not %d times %d", data, s.Size, value)
		}
		return nil
	})
}

func TestALongKernelIsNoLoss(t *testing.T) {
	onBench(t, &mock{takes: 10 * time.Minute}, func(t *testing.T, b bench) { must(t, b.Run(nil), b.Wait()) })
}

func TestSilenceIsALossOnlyToOneWhoWaits(t *testing.T) {
	onBench(t, &mock{}, func(t *testing.T, b bench) {
		s := b.span(t, 8)
		must(t, b.put(s, 1))
		b.wire.down.Store(true)
		time.Sleep(5 * time.Minute)
		b.wire.down.Store(false)
		must(t, b.expect(s, 1))

		b.wire.down.Store(true)
		start := time.Now()
		wantError(t, b.expect(s, 1), "the link to remote:far is lost: nothing has come from there for 20s")
		if took := time.Since(start); took > 21*time.Second || !b.Lost(s) {
			t.Errorf("the read took %v, and Lost is %v", took, b.Lost(s))
		}
		must(t, <-b.served)
	})
}

func TestTheFarSideEndsInTheMiddleOfAKernel(t *testing.T) {
	onBench(t, &mock{takes: time.Hour}, func(t *testing.T, b bench) {
		must(t, b.Run(nil))
		time.Sleep(time.Second)
		b.lose(io.EOF)
		if err := <-b.served; err == nil || b.far.runs.Load() != 0 {
			t.Error("it has waited for the kernel")
		}
	})
}

func TestAnInterruptEndsOnlyTheWait(t *testing.T) {
	defer func(before func() <-chan struct{}) { goroutine.Interrupted = before }(goroutine.Interrupted)
	onBench(t, &mock{takes: time.Minute}, func(t *testing.T, b bench) {
		first, second := b.span(t, 100_000), b.span(t, 8)
		must(t, b.put(first, 1), b.put(second, 2), b.Run(nil))
		free := b.far.free.Load()
		interrupt := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(interrupt) })
		goroutine.Interrupted = func() <-chan struct{} { return interrupt }
		wantError(t, b.expect(first, 1), "interrupted")
		wantError(t, b.Wait(), "interrupted")
		_, err := b.Alloc(2 * creditBytes)
		wantError(t, err, "interrupted")

		goroutine.Interrupted = func() <-chan struct{} { return nil }
		must(t, b.expect(second, 2), b.expect(first, 1))
		if kept := free - b.far.free.Load(); kept != 100_008 {
			t.Errorf("the far side holds %d bytes", kept)
		}
	})
}

func TestTheNearSideRunsOnlySoFarAhead(t *testing.T) {
	onBench(t, &mock{takes: time.Millisecond}, func(t *testing.T, b bench) {
		most := 0
		for i := range 2000 {
			must(t, b.Run(nil))
			most = max(most, i+1-int(b.far.runs.Load()))
		}
		if each := window / runCost; most < each || most > 2*each {
			t.Errorf("it got %d runs ahead", most)
		}
	})
}

func TestALackOfMemoryIsTheErrorOfOneAllocation(t *testing.T) {
	onBench(t, &mock{}, func(t *testing.T, b bench) {
		kept := b.span(t, 8)
		must(t, b.put(kept, 1), b.Wait())
		b.far.free.Store(0) // another program has taken the rest
		const each = 1 << 20
		var blocks []accel.Block
		block, err := b.Alloc(each)
		for ; err == nil; block, err = b.Alloc(each) {
			blocks = append(blocks, block)
		}
		if wantError(t, err, "on far: out of memory"); len(blocks) != reserveBytes/each {
			t.Errorf("it has allocated %d MiB, and not all of the reserve", len(blocks))
		}
		b.Free(blocks[0])
		must(t, b.put(b.span(t, each), 2), b.expect(kept, 1))
	})
}

func TestAFailedLaunchEndsTheLink(t *testing.T) {
	onBench(t, &mock{failure: errors.New("illegal address")}, func(t *testing.T, b bench) {
		s := b.span(t, 8)
		must(t, b.put(s, 1), b.Run(nil))
		wantError(t, b.expect(s, 1), "is lost: on far: illegal address")
		wantError(t, b.Run(nil), "illegal address")
	})
}

func TestAFailedCompilationOrFillDoesNot(t *testing.T) {
	onBench(t, &mock{unloadable: true}, func(t *testing.T, b bench) {
		s := b.span(t, 8)
		must(t, b.put(s, 1))
		_, err := b.Compile(nil)
		wantError(t, err, "on far: no compiler")
		wantError(t, b.Write(s, func([]byte) error { return io.ErrUnexpectedEOF }), "unexpected EOF")
		must(t, b.expect(s, 1))
	})
}

func TestStrayOutputIsNeverATensor(t *testing.T) {
	for _, text := range []string{"You have new mail.\n", "\x02\x00\x00\x00abcdef"} {
		onBench(t, &mock{}, func(t *testing.T, b bench) {
			s := b.span(t, 8)
			_, _ = io.WriteString(b.wire, text)
			wantError(t, b.expect(s, 0), "a login script")
		})
	}
}

func TestRenewalsReachASurvivor(t *testing.T) {
	onBench(t, &mock{}, func(t *testing.T, b bench) {
		s := b.span(t, 24)
		b.Renew(s.Block)
		if must(t, b.expect(s, 0)); len(b.far.renewed) != 1 || b.far.renewed[0].(*mockBlock).size != 24 {
			t.Errorf("the far side has renewed %v", b.far.renewed)
		}
	})
}

func TestVersions(t *testing.T) {
	for _, c := range []struct {
		here, there build
		says        string
	}{
		{build{"v1.0.0", "a"}, build{"v1.0.0", "a"}, ""},
		{build{unversioned, "a"}, build{"v1.0.0", "a"}, ""},
		{build{"v1.0.0", "a"}, build{"v1.1.0", "a"}, "another version (v1.1.0) than this one (v1.0.0)"},
		{build{unversioned, "a"}, build{unversioned, "b"}, "(unversioned, format b) than this one (unversioned, format a)"},
	} {
		if err := c.here.agrees(c.there); c.says == "" {
			must(t, err)
		} else {
			wantError(t, err, c.says)
		}
	}
}

func FuzzGreeting(f *testing.F) {
	f.Add("Welcome!\r\nno new line")
	f.Add(strings.Repeat("=", 5000))
	f.Fuzz(func(t *testing.T, preamble string) {
		var seen strings.Builder
		from := bufio.NewReaderSize(strings.NewReader(preamble+thisBuild().greeting()+"rest"), maxPreamble)
		far, err := readGreeting(from, &seen)
		if rest, _ := io.ReadAll(from); len(preamble) < maxPreamble/2 && !strings.Contains(preamble, greetingMark) &&
			(err != nil || far != thisBuild() || seen.String() != preamble || string(rest) != "rest") {
			t.Errorf("got %v and %v, between %q and %q", far, err, &seen, rest)
		}
	})
}

func FuzzAddress(f *testing.F) {
	for _, address := range []string{"me@Box/cuda:1", "fe80::1%eth0", "-oProxyCommand=x", "a@-b", "$(x)", "a//", ""} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		host, name, err := parseAddress(address)
		if err == nil && (host[0] == '-' || strings.ContainsAny(host, " \t\r\n\x00'\"`$\\;&|<>(){}[]*?~!#=") || host != address && host+"/"+name != address) {
			t.Errorf("%q has become %q and %q", address, host, name)
		}
	})
}

// framed returns a stream as it is sent.
func framed(stream []byte) *bytes.Buffer {
	var sent bytes.Buffer
	w := newFrameWriter(&sent)
	_, _ = w.Write(stream)
	_ = cmp.Or(w.flush(), w.beat())
	return &sent
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("stream"), []byte("stray"), uint16(3))
	f.Add(make([]byte, 2*maxFrameBytes), []byte{}, uint16(0))
	f.Fuzz(func(t *testing.T, stream, stray []byte, at uint16) {
		sent := framed(stream).Bytes()
		sent = slices.Insert(sent, int(at)%len(sent), stray...)
		got, err := io.ReadAll(&frameReader{from: bytes.NewReader(sent)})
		if !bytes.HasPrefix(stream, got) || len(stray) == 0 && (err != nil || len(got) != len(stream)) {
			t.Errorf("got %x and %v", got, err)
		}
	})
}

func encoded(messages ...any) []byte {
	var stream bytes.Buffer
	encoder := gob.NewEncoder(&stream)
	for _, m := range messages {
		if err := encoder.Encode(m); err != nil {
			panic(err)
		}
	}
	return stream.Bytes()
}

// FuzzRequests checks that no input makes the far side panic.
func FuzzRequests(f *testing.F) {
	word := span{1, 0, 4}
	launches := []launch{{2, []span{word}}}
	valid := encoded(request{Verb: openVerb}, request{ID: 1, Bytes: 8}, request{Verb: compileVerb, ID: 2, Kernels: []flatKernel{flatten(increment())}},
		request{Verb: runVerb, Launches: launches}, request{Verb: recordVerb, ID: 3, Launches: launches},
		request{Verb: replayVerb, ID: 3, Changes: []change{{0, 0, span{1, 4, 4}}}}, request{Verb: copyVerb, Span: word, From: word},
		request{Verb: readVerb, Span: word, Renewed: []id{1}}, request{Verb: timeVerb, Launches: launches}, request{Verb: sourceVerb, ID: 2},
		request{Verb: writeVerb, Span: span{Block: 1}}, request{Verb: freeVerb, ID: 3}, request{Verb: waitVerb})
	f.Add(valid)
	f.Fuzz(func(t *testing.T, stream []byte) {
		far := new(mock)
		far.free.Store(1 << 20)
		if err := Serve(framed(stream), io.Discard, far.lend); bytes.Equal(stream, valid) && (err != nil || far.runs.Load() != 2) {
			t.Errorf("after %d runs: %v", far.runs.Load(), err)
		}
	})
}

// FuzzReplies checks that no output of the far side makes the near side panic, or gives it a short read.
func FuzzReplies(f *testing.F) {
	f.Add(append(encoded(reply{Offer: &offer{MaxBlock: 9}}, reply{}), 1, 2, 3, 4))
	f.Add(encoded(reply{Error: "no"}, reply{Fatal: true}))
	f.Fuzz(func(t *testing.T, stream []byte) {
		calls := []*call{{answered: make(chan struct{})}, {size: 4, answered: make(chan struct{})}}
		l := &link{ssh: new(ssh), frames: &frameReader{from: framed(stream)}, calls: slices.Clone(calls)}
		if l.readReplies() == nil {
			t.Error("the stream has not ended")
		}
		select {
		case <-calls[1].answered:
			if calls[1].Error == "" && len(calls[1].data) != 4 {
				t.Errorf("the read gave %x", calls[1].data)
			}
		default:
		}
	})
}
