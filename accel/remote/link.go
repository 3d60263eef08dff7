package remote

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

const (
	// linger is how long streamed requests wait for more, so that a step and the read of its loss leave together.
	linger = 2 * time.Millisecond

	// The near side runs ahead of the far by one or two windows, which bounds its memory and what is left to do after Ctrl-C.
	window  = 32 << 20 // bytes that are written
	runCost = window / 256
)

// A link sends requests in order, and hands out the replies. One goroutine writes to ssh and one reads, so a caller only ever waits
// on a channel, and may stop waiting at any time with no harm to the link.
type link struct {
	name   string // of the device
	ssh    *ssh
	frames *frameReader
	queued chan struct{} // wakes the writer
	asked  chan struct{} // ends its lingering
	lost   chan struct{}

	mu      sync.Mutex
	err     error // why it is lost
	queue   []*request
	calls   []*call // that have no reply yet
	renewed []id    // since the last request
	ahead   int     // the cost of what was streamed since the last call
	ping    *call   // the latest
	work    int     // counts what was streamed to the device
	done    int     // how much of that a wait has seen finished
}

// A call is a request's place for its reply.
type call struct {
	reply
	size     int // of the data that follows the reply
	data     []byte
	answered chan struct{}
}

func newLink(name string, s *ssh) *link {
	l := &link{
		name: name, ssh: s, frames: &frameReader{from: s.output},
		queued: make(chan struct{}, 1), asked: make(chan struct{}, 1), lost: make(chan struct{}),
	}
	go l.writeRequests()
	go func() {
		err := l.readReplies()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = s.whyEnded()
		}
		l.lose(err)
	}()
	return l
}

// Err is that of accel.Link.
func (l *link) Err() error {
	select {
	case <-l.lost:
		return l.err
	default:
		return nil
	}
}

// A loss is the error of all that needs a link after its end.
type loss struct {
	device string
	cause  error
}

func (e *loss) Error() string {
	return fmt.Sprintf("the link to %s is lost: %v. Its tensors are gone; naming the device connects again", e.device, e.cause)
}

func (l *link) lose(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err, l.queue, l.calls, l.renewed = &loss{l.name, cause}, nil, nil, nil
		close(l.lost)
		go l.ssh.stop()
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// post queues a request, and returns its call if it has one. The caller holds mu.
func (l *link) post(r *request) (c *call) {
	if r.Verb.hasReply() {
		c = &call{answered: make(chan struct{})}
		if r.Verb == readVerb {
			c.size = r.Span.Size
		}
	}
	if l.err != nil {
		return c
	}
	r.Renewed, l.renewed, l.queue = l.renewed, nil, append(l.queue, r)
	if nudge(l.queued); c != nil {
		l.calls, l.ahead = append(l.calls, c), 0
		nudge(l.asked)
	} else if r.Verb != allocVerb && r.Verb != freeVerb {
		l.work++
	}
	return c
}

// stream sends a request that has no reply. It never waits.
func (l *link) stream(r *request) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.post(r)
	return l.err
}

// ask sends a request, and waits for its reply.
func (l *link) ask(r *request) (*call, error) {
	l.mu.Lock()
	c := l.post(r)
	l.mu.Unlock()
	if err := l.await(c); err != nil {
		return nil, err
	}
	if c.Error != "" {
		return c, &refusal{l.ssh.host, c.Error}
	}
	return c, nil
}

// A refusal is the far device's own error, after which the link goes on.
type refusal struct{ host, text string }

func (e *refusal) Error() string { return "on " + e.host + ": " + e.text }

// pace comes before streaming something of a cost, and waits if the far side is too far behind. Ctrl-C only ends the wait, since
// an error in the middle of a plan would leave half of its updates made.
func (l *link) pace(cost int) {
	var earlier *call
	l.mu.Lock()
	if l.ahead >= window {
		earlier, l.ping = l.ping, l.post(&request{Verb: pingVerb})
	}
	l.ahead += cost
	l.mu.Unlock()
	if earlier != nil {
		_ = l.await(earlier) // the request that follows reports a loss
	}
}

// Wait is that of accel.Device. It takes no round trip if nothing has been started since the last.
func (l *link) Wait() error {
	l.mu.Lock()
	work, idle := l.work, l.work == l.done
	l.mu.Unlock()
	if idle {
		return l.Err()
	}
	_, err := l.ask(&request{Verb: waitVerb})
	if err == nil {
		l.mu.Lock()
		l.done = max(l.done, work)
		l.mu.Unlock()
	}
	return err
}

// await waits for a reply, however long the far side takes, as long as that shows it is alive.
// Silence counts only while someone waits, so an idle session outlasts a short outage.
func (l *link) await(c *call) error {
	ticker, interrupted := time.NewTicker(tick), goroutine.Interrupted()
	defer ticker.Stop()
	for heard, silent := l.frames.frames.Load(), 0; ; {
		select {
		case <-c.answered:
			l.ssh.stderr.show()
			l.ssh.stderr.forget()
			return nil
		case <-l.lost:
			return l.err
		case <-interrupted:
			return goroutine.ErrInterrupted
		case <-ticker.C:
			l.ssh.stderr.show()
			if now := l.frames.frames.Load(); now != heard {
				heard, silent = now, 0
			} else if silent++; silent == silentTicks {
				l.lose(fmt.Errorf("nothing has come from there for %v", silentTicks*tick))
			}
		}
	}
}

func (l *link) writeRequests() {
	frames := newFrameWriter(l.ssh.input)
	encoder := gob.NewEncoder(frames)
	for {
		select {
		case <-l.queued:
		case <-l.lost:
			return
		}
		select {
		case <-l.asked:
		case <-time.After(linger):
		}
		l.mu.Lock()
		batch := l.queue
		l.queue = nil
		l.mu.Unlock()
		var err error
		for i := 0; i < len(batch) && err == nil; i++ {
			if err = encoder.Encode(batch[i]); err == nil {
				_, err = frames.Write(batch[i].data)
			}
			batch[i] = nil
		}
		if err == nil {
			err = frames.flush()
		}
		if err != nil {
			time.AfterFunc(2*time.Second, func() { l.lose(err) }) // by then the reader has most likely found the reason
			return
		}
	}
}

func (l *link) readReplies() error {
	for decoder := gob.NewDecoder(l.frames); ; {
		var r reply
		if err := decoder.Decode(&r); err != nil {
			return err
		}
		if r.Fatal {
			return &refusal{l.ssh.host, r.Error}
		}
		l.mu.Lock()
		if len(l.calls) == 0 {
			l.mu.Unlock()
			return errors.New("a reply has come that nothing asked for")
		}
		c := l.calls[0]
		l.calls[0], l.calls = nil, l.calls[1:]
		l.mu.Unlock()
		if c.reply = r; r.Error == "" {
			c.data = make([]byte, c.size)
			if _, err := io.ReadFull(l.frames, c.data); err != nil {
				return err
			}
		}
		close(c.answered)
	}
}
