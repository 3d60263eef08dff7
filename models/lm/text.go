package lm

import (
	"errors"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// A Prompt is a text, or its ids. A model with an encoder reads it with that.
type Prompt struct {
	Text string
	IDs  []int // in place of Text, unless there are none
	Chat bool  // it is what a chat template wrote: Text gets no more special tokens, and the answer no space before it
}

// A Piece is a part of a text as it is generated.
type Piece struct {
	Text   string  // which never splits a character, and is empty only in the last
	Tokens []Token // those chosen since the piece before, but for an end that has no text
}

// A job is a sequence whose tokens become text.
type job struct {
	*sequence
	model  *Model
	source []int // for an encoder
	send   func(Piece)

	stream  *tokenizer.Stream
	stopped func(id int, part string) bool
	next    Piece // held back, while its text may be the start of a stop string
}

// newJob returns the job of a prompt, which has computed nothing yet.
func (m *Model) newJob(p Prompt, opts []Option) (*job, error) {
	j, ids := &job{model: m, stream: m.Tokenizer.NewStream()}, p.IDs
	switch {
	case len(ids) > 0 && p.Text != "":
		return nil, errors.New("a prompt has both text and ids")
	case len(ids) > 0:
	case p.Chat:
		ids = m.Tokenizer.EncodeBare(p.Text)
	default:
		ids = m.Tokenizer.Encode(p.Text)
	}
	switch s, encodes := m.Network.(*Seq2Seq); {
	case encodes:
		if j.source, ids = slices.Clone(ids), []int{s.Start()}; m.advice.Start != nil {
			ids[0] = *m.advice.Start
		}
		// A translation or a summary is not improved by chance, whatever a program's defaults are.
		opts = append(slices.Clip(opts), Fallback(Temperature(0)))
	case !p.Chat:
		if len(ids) == 0 && m.advice.Begin != nil {
			ids = []int{*m.advice.Begin}
		} else if len(ids) == 0 && len(m.Ends) > 0 {
			ids = m.Ends[:1] // a text begins where another has ended
		}
		for _, id := range ids {
			j.stream.Next(id) // so that a first word keeps the space before it
		}
	}
	how, err := configure(m.advice, opts), m.advice.refusal
	if err != nil {
		return nil, err
	}
	how.ends, j.stopped = m.Ends, m.stopper(ids)
	if j.sequence, err = newSequence(ids, how, j.write); err == nil && how.constrain != nil {
		j.constraint, err = how.constrain(m.Tokenizer)
		// The text must be the one that the constraint saw, and all of it.
		j.stream, j.stopped = m.Tokenizer.NewPlainStream(), func(int, string) bool { return false }
	}
	return j, err
}

// write adds a token to the text.
func (j *job) write(t Token) Finish {
	// If the files make ordinary text an end, such as a full stop, transformers writes it.
	m := j.model
	ended := slices.Contains(m.Ends, t.ID)
	if ended && (j.constraint != nil || !slices.Contains(m.advice.Ends, t.ID) || slices.Contains(m.Tokenizer.EndTokens(), t.ID)) {
		return Ended
	}
	part := j.stream.Next(t.ID)
	j.next.Tokens = append(j.next.Tokens, t)
	switch {
	case j.extend(part):
		return Stopped
	case ended:
		return Ended
	case j.stopped(t.ID, part):
		return Stopped
	}
	return 0
}

// extend sends on all of the text that is known to come before any stop string, and reports whether one has come.
func (j *job) extend(part string) (stopped bool) {
	text := j.next.Text + part
	for _, stop := range j.how.stopAt {
		if at := strings.Index(j.next.Text+part, stop); 0 <= at && at < len(text) {
			text, stopped = text[:at], true
		}
	}
	if stopped {
		j.next.Text, j.stream = text, nil
		return true
	}
	sure := 0
	for sure < len(text) && !slices.ContainsFunc(j.how.stopAt, func(stop string) bool { return strings.HasPrefix(stop, text[sure:]) }) {
		sure++
	}
	if j.next.Text = text[sure:]; sure > 0 {
		j.send(Piece{text[:sure], j.next.Tokens})
		j.next.Tokens = nil
	}
	return false
}

// flush sends what has been held back.
func (j *job) flush() {
	if j.stream != nil && j.extend(j.stream.Flush()) && j.finish != 0 {
		j.finish = Stopped
	}
	if j.next.Text != "" || len(j.next.Tokens) > 0 {
		j.send(j.next)
	}
}

// stopper returns a function that is given each new token with its text, and reports whether that completes one of the files' stop strings.
func (m *Model) stopper(prompt []int) func(id int, part string) bool {
	if len(m.advice.Stops) == 0 {
		return func(int, string) bool { return false }
	}
	text := []byte(m.Tokenizer.Decode(prompt))
	return func(id int, part string) bool {
		text = append(text, part...)
		return slices.ContainsFunc(m.advice.Stops, func(stop string) bool {
			recent := text[max(len(text)-len(part)-max(len(stop)-1, 0), 0):]
			return stop == m.Tokenizer.Token(id) || stop != "" && strings.Contains(string(recent), stop) // a special token has no text
		})
	}
}
