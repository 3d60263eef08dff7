package remote

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Loan is a device that [Serve] lends.
type Loan struct {
	Device   accel.Device
	Identity string // see accel.Link
	Time     func(accel.Launch) (time.Duration, error)
}

// Serve is the far end of a link. It opens the device that it is asked for, where "" is the default, and does what it is told.
// Whoever writes its input can run any code in this process.
//
// It returns when the link ends, even in the middle of a kernel, and the process should end then.
func Serve(input io.Reader, output io.Writer, open func(name string) (Loan, error)) error {
	if _, err := io.WriteString(output, thisBuild().greeting()); err != nil {
		return err
	}
	s := &server{
		open: open, input: &frameReader{from: bufio.NewReader(input)}, output: newFrameWriter(output),
		blocks: map[id]accel.Span{}, codes: map[id]accel.Code{}, recordings: map[id]*recorded{},
	}
	s.encoder = gob.NewEncoder(s.output)
	ended := make(chan error, 1)
	go func() { ended <- s.serve() }()
	for beats := time.Tick(beatTicks * tick); ; {
		select {
		case err := <-ended:
			return err
		case <-beats:
			if err := s.output.beat(); err != nil {
				return err
			}
		}
	}
}

// Some memory is held in reserve, and given up when there is no other. So the near side may allocate half as much without asking.
const (
	reserveBytes = 128 << 20
	creditBytes  = reserveBytes / 2
)

type server struct {
	open    func(name string) (Loan, error)
	input   *frameReader
	output  *frameWriter
	encoder *gob.Encoder

	Loan
	reserve    accel.Block // or nil
	blocks     map[id]accel.Span
	codes      map[id]accel.Code
	recordings map[id]*recorded
}

type recorded struct {
	launches []accel.Launch
	made     accel.Recording // nil if the device makes none
}

func (s *server) serve() error {
	for decoder := gob.NewDecoder(s.input); ; {
		var r request
		err := decoder.Decode(&r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.obey(&r)
		}
		if err != nil {
			return errors.Join(err, s.send(reply{Error: err.Error(), Fatal: true}, nil))
		}
	}
}

func (s *server) send(r reply, data []byte) error {
	if err := s.encoder.Encode(r); err != nil {
		return err
	}
	if _, err := s.output.Write(data); err != nil {
		return err
	}
	return s.output.flush()
}

// obey returns an error if the link cannot go on.
func (s *server) obey(r *request) error {
	if (s.Device == nil) != (r.Verb == openVerb) {
		return errors.New("a link must open one device, before all else")
	}
	if survivor, ok := s.Device.(accel.Survivor); ok {
		for _, block := range r.Renewed {
			if whole, ok := s.blocks[block]; ok {
				survivor.Renew(whole.Block)
			}
		}
	}
	if !r.Verb.hasReply() {
		return s.start(r)
	}
	var answer reply
	var err error
	if r.Verb == readVerb {
		sent := false
		if err = s.read(r.Span, func(data []byte) error {
			sent = true
			return s.send(answer, data)
		}); sent {
			return err
		}
	} else {
		answer, err = s.answer(r)
	}
	if err != nil {
		answer.Error = cmp.Or(err.Error(), "the device has failed")
	}
	return s.send(answer, nil)
}

// start does a request that is streamed.
func (s *server) start(r *request) error {
	switch r.Verb {
	case allocVerb:
		return s.alloc(r.ID, r.Bytes)
	case freeVerb:
		s.free(r.ID)
		return nil
	case writeVerb:
		to, err := s.spanOf(r.Span)
		if err != nil {
			return err
		}
		return s.Device.Write(to, func(data []byte) error {
			_, err := io.ReadFull(s.input, data)
			return err
		})
	case copyVerb:
		to, err := s.spanOf(r.Span)
		from, other := s.spanOf(r.From)
		if err = cmp.Or(err, other); err != nil {
			return err
		}
		return s.Device.Copy(to, from)
	case replayVerb:
		return s.replay(r.ID, r.Changes)
	}
	launches, err := s.launchesOf(r.Launches)
	if err != nil {
		return err
	}
	if r.Verb == runVerb {
		return s.Device.Run(launches)
	}
	s.recordings[r.ID] = &recorded{launches: launches}
	if recorder, ok := s.Device.(accel.Recorder); ok {
		s.recordings[r.ID].made, err = recorder.Record(launches)
	}
	return err
}

// answer does a request that has a reply without data.
func (s *server) answer(r *request) (answer reply, err error) {
	switch r.Verb {
	case openVerb:
		if s.Loan, err = s.open(r.Name); err == nil {
			answer.Offer, answer.Credit = s.offer(), s.credit()
		}
	case tryAllocVerb:
		err = s.alloc(r.ID, r.Bytes)
		answer.Credit = s.credit()
	case compileVerb:
		err = s.compile(r.ID, r.Kernels)
	case sourceVerb:
		answer.Text = fmt.Sprint(s.codes[r.ID])
	case timeVerb:
		var launches []accel.Launch
		for launches, err = s.launchesOf(r.Launches); err == nil && len(launches) > 0; launches = launches[1:] {
			answer.Took, err = s.Time(launches[0])
		}
	case waitVerb:
		err = s.Device.Wait()
	case pingVerb:
	default:
		err = fmt.Errorf("there is no request %d", r.Verb)
	}
	return answer, err
}

func (s *server) offer() *offer {
	o := &offer{Target: s.Device.Target(), Identity: s.Identity, MaxBlock: math.MaxInt}
	_, o.Survives = s.Device.(accel.Survivor)
	if limited, ok := s.Device.(accel.Limited); ok {
		o.MaxBlock = limited.MaxBlock()
	}
	if tester, ok := s.Device.(accel.SelfTester); ok {
		if err := tester.SelfTest(); err != nil {
			o.SelfTest = err.Error()
		}
	}
	return o
}

// credit takes the reserve if it is not held, and returns what that is good for.
func (s *server) credit() int {
	if s.reserve == nil {
		reserve, err := s.Device.Alloc(reserveBytes)
		if err != nil {
			return 0
		}
		s.reserve = reserve
	}
	return creditBytes
}

func (s *server) alloc(name id, bytes int) error {
	if bytes < 0 {
		return fmt.Errorf("cannot allocate %d bytes", bytes)
	}
	block, err := s.Device.Alloc(bytes)
	if err != nil && s.reserve != nil {
		s.Device.Free(s.reserve)
		s.reserve = nil
		block, err = s.Device.Alloc(bytes)
	}
	if err == nil {
		s.blocks[name] = accel.Span{Block: block, Size: bytes}
	}
	return err
}

func (s *server) free(name id) {
	if whole, ok := s.blocks[name]; ok {
		s.Device.Free(whole.Block)
	}
	if r := s.recordings[name]; r != nil && r.made != nil {
		r.made.Free()
	}
	delete(s.blocks, name)
	delete(s.recordings, name)
	delete(s.codes, name)
}

func (s *server) spanOf(sent span) (accel.Span, error) {
	whole, ok := s.blocks[sent.Block]
	if !ok || sent.Offset < 0 || sent.Size < 0 || sent.Size > whole.Size-sent.Offset {
		return accel.Span{}, fmt.Errorf("there is no block %d with %d bytes at %d", sent.Block, sent.Size, sent.Offset)
	}
	return accel.Span{Block: whole.Block, Offset: sent.Offset, Size: sent.Size}, nil
}

func (s *server) read(sent span, use func([]byte) error) error {
	from, err := s.spanOf(sent)
	if err != nil {
		return err
	}
	return s.Device.Read(from, use)
}

func (s *server) compile(first id, sent []flatKernel) (err error) {
	kernels := make([]*ir.Kernel, len(sent))
	for i, flat := range sent {
		if kernels[i], err = flat.kernel(); err != nil {
			return err
		}
	}
	codes, err := s.Device.Compile(kernels)
	for i := 0; i < len(codes) && err == nil; i++ {
		s.codes[first+id(i)] = codes[i]
	}
	return err
}

func (s *server) launchesOf(sent []launch) (_ []accel.Launch, err error) {
	launches := make([]accel.Launch, len(sent))
	for i, l := range sent {
		if launches[i] = (accel.Launch{Code: s.codes[l.Code], Args: make([]accel.Span, len(l.Args))}); launches[i].Code == nil {
			return nil, fmt.Errorf("there is no kernel %d", l.Code)
		}
		for j, arg := range l.Args {
			if launches[i].Args[j], err = s.spanOf(arg); err != nil {
				return nil, err
			}
		}
	}
	return launches, nil
}

func (s *server) replay(name id, changes []change) (err error) {
	r := s.recordings[name]
	if r == nil {
		return fmt.Errorf("there is no recording %d", name)
	}
	if len(changes) > 0 {
		r.launches = slices.Clone(r.launches) // since the device may keep what it is given
	}
	for i, c := range changes {
		if !within(c.Launch, len(r.launches)) || !within(c.Arg, len(r.launches[c.Launch].Args)) {
			return fmt.Errorf("recording %d has no argument %d of launch %d", name, c.Arg, c.Launch)
		}
		l := &r.launches[c.Launch]
		if i == 0 || changes[i-1].Launch != c.Launch {
			l.Args = slices.Clone(l.Args)
		}
		if l.Args[c.Arg], err = s.spanOf(c.To); err != nil {
			return err
		}
	}
	if r.made == nil {
		return s.Device.Run(r.launches)
	}
	return r.made.Run(r.launches)
}
