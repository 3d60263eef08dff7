package remote

import (
	"time"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// revision counts changes to the meaning of messages. Those to their types are noticed without it.
const revision = 1

// An id names a block, a kernel or a recording. The near side chooses it, and so need not wait for it.
type id int

// A verb says what a request asks for, and which of its fields count.
type verb uint8

const (
	// These are streamed.
	allocVerb  verb = iota // ID of Bytes, within the credit
	freeVerb               // ID, which may never have come to be
	writeVerb              // Span, whose bytes follow the request
	copyVerb               // From to Span
	runVerb                // Launches
	recordVerb             // Launches as ID
	replayVerb             // ID after Changes

	// Each of these gets a reply, in the order of asking.
	openVerb     // Name: Offer and Credit
	tryAllocVerb // ID of Bytes: Credit
	readVerb     // Span, whose bytes follow the reply
	compileVerb  // Kernels as ID and those after it
	sourceVerb   // of ID: Text
	timeVerb     // the one of Launches: Took
	waitVerb     // until the device is idle
	pingVerb     // until the device has been given all that came before
)

func (v verb) hasReply() bool { return v >= openVerb }

// A request is what the near side sends, encoded by package gob.
type request struct {
	Renewed []id // blocks, before all else; see accel.Survivor

	Verb       verb
	ID         id
	Name       string
	Bytes      int
	Span, From span
	Kernels    []flatKernel
	Launches   []launch
	Changes    []change

	data []byte // of a write
}

type span struct {
	Block        id
	Offset, Size int
}

type launch struct {
	Code id
	Args []span
}

// A change gives another span to an argument of a recording, from now on.
type change struct {
	Launch, Arg int
	To          span
}

// A reply is what the far side sends.
type reply struct {
	Error string
	Fatal bool // it answers no request, and nothing follows it

	Offer  *offer
	Credit int // the bytes that may be allocated from now on without asking
	Text   string
	Took   time.Duration
}

// An offer describes the far device.
type offer struct {
	Target   ir.Target
	Identity string
	MaxBlock int
	Survives bool   // it is an accel.Survivor
	SelfTest string // what was wrong
}
