package serve

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// A turn is what the assistant has to answer. The model writes freely until it begins a call. From there on the server
// writes the format's punctuation, and the model only chooses a name, arguments that fit the tool's schema, and whether to call again.
// So no call is ever malformed, unless the tokens run out.
type turn struct {
	prompt       string
	ids          []int
	tools        toolbox
	text, format []lm.Option // of the content
}

// answer writes one, and returns its finish_reason.
func (t turn) answer(d *draft) (string, error) {
	prompt := lm.Prompt{IDs: t.ids, Chat: true}
	if t.tools.required {
		return t.call(d, "", t.tools.allowed)
	}
	if t.tools.allowed != nil {
		w, tokens := watcher{format: d.calls, tools: t.tools.allowed, emit: d.emit, token: d.Tokenizer.Token}, d.left
		if t.format != nil { // free text only tells whether the model wants a call
			w.emit = func(delta) {}
		}
		finish, err := d.generate(prompt, w.read, t.text...)
		switch {
		case err != nil:
			return "", err
		case w.called != nil:
			return t.call(d, w.said.String(), w.called)
		case t.format == nil:
			w.release(len(w.held.text))
			return reason(finish), nil
		}
		d.left, d.usage.completion = tokens, 0
	}
	return d.say(prompt, slices.Concat(t.text, t.format)...)
}

// call writes calls after what has been said. The first is of one of some tools.
func (t turn) call(d *draft, said string, tools []tool) (string, error) {
	text, head := t.prompt+said, d.calls.first
	d.usage.prompt = len(t.ids)
	for n := 1; ; n++ {
		var ways [][]int
		for _, tool := range tools {
			if err := d.ctx.Err(); err != nil {
				return "", err
			}
			ways = append(ways, d.Tokenizer.EncodeBare(text+fmt.Sprintf(head, tool.name)))
		}
		if n > 1 {
			ways = append(ways, d.Tokenizer.EncodeBare(text+d.calls.last))
		}
		way, err := d.pick(ways)
		switch {
		case err != nil, way < 0 && n == 1:
			return "length", err
		case way < 0, way == len(tools):
			return "tool_calls", nil
		}
		d.emit(delta{call: n, name: tools[way].name})
		var arguments strings.Builder
		finish, err := d.generate(lm.Prompt{IDs: ways[way], Chat: true}, func(p lm.Piece) bool {
			if arguments.Len() == 0 {
				p.Text = strings.TrimLeftFunc(p.Text, unicode.IsSpace)
			}
			if arguments.WriteString(p.Text); p.Text != "" {
				d.emit(delta{call: n, arguments: p.Text})
			}
			return true
		}, lm.Schema(tools[way].parameters))
		if err != nil || finish != lm.Ended {
			return "length", err
		}
		if !t.tools.parallel || d.calls.again == "" {
			return "tool_calls", nil
		}
		if text += fmt.Sprintf(head, tools[way].name); strings.HasSuffix(head, ":") {
			text += " "
		}
		text, head, tools = text+arguments.String(), d.calls.again, t.tools.allowed
	}
}

// pick returns which of some sequences of ids the model follows from where they part, or -1 if its tokens run out.
func (d *draft) pick(ways [][]int) (int, error) {
	f := &fork{ways: ways, at: len(ways[0])}
	for i, way := range ways {
		f.open, f.at = append(f.open, i), min(f.at, len(way))
		for j := range f.at {
			if way[j] != ways[0][j] {
				f.at = j
				break
			}
		}
	}
	if len(ways) == 1 {
		return 0, nil
	}
	finish, err := d.generate(lm.Prompt{IDs: ways[0][:f.at], Chat: true}, func(lm.Piece) bool { return true },
		lm.Constrain(func(*tokenizer.Tokenizer) (lm.Constraint, error) { return f, nil }))
	if err != nil || finish != lm.Ended {
		return -1, err
	}
	return f.taken(), nil
}

// A fork is a constraint that follows one of some sequences, until no other is left or that one ends.
type fork struct {
	ways [][]int
	open []int // the ways that it may still be
	at   int
}

func (f *fork) taken() int {
	for _, way := range f.open {
		if len(f.open) == 1 || len(f.ways[way]) == f.at {
			return way
		}
	}
	return -1
}

func (f *fork) Complete() bool { return f.taken() >= 0 }

func (f *fork) Mask(logits []float32) {
	kept := map[int]float32{}
	for _, way := range f.open {
		if ids := f.ways[way]; len(f.open) > 1 && f.at < len(ids) && ids[f.at] < len(logits) {
			kept[ids[f.at]] = logits[ids[f.at]]
		}
	}
	for id := range logits {
		logits[id] = float32(math.Inf(-1))
	}
	for id, logit := range kept {
		logits[id] = logit
	}
}

func (f *fork) Accept(id int) {
	f.open = slices.DeleteFunc(f.open, func(way int) bool { return f.at >= len(f.ways[way]) || f.ways[way][f.at] != id })
	f.at++
}

// A watcher passes on a text until a call begins in it. It holds back what may turn out to be the start of one, and the space before that.
type watcher struct {
	format callFormat
	tools  []tool
	token  func(id int) string
	emit   func(delta)

	said   strings.Builder // before the call
	held   delta
	called []tool // those that the call may be of
}

// read reports whether the text goes on.
func (w *watcher) read(p lm.Piece) bool {
	marker := w.format.marker
	if marker != "" && !strings.Contains(p.Text, marker) && slices.ContainsFunc(p.Tokens, func(t lm.Token) bool { return w.token(t.ID) == marker }) {
		p.Text = marker // a special token has no text, and comes with the text after it
	}
	w.held.text, w.held.tokens = w.held.text+p.Text, append(w.held.tokens, p.Tokens...)
	text := w.held.text
	sure := len(text)
	if marker == "" {
		if w.said.Len() == 0 && w.mayBeCall(text) {
			return w.called == nil
		}
	} else if sure = strings.Index(text, marker); sure >= 0 {
		w.called, w.held.tokens = w.tools, nil
	} else {
		for sure = max(len(text)-len(marker), 0); !strings.HasPrefix(marker, text[sure:]); {
			sure++
		}
	}
	content := len(strings.TrimRightFunc(text[:sure], unicode.IsSpace))
	if content > 0 {
		w.release(content)
	}
	if w.called != nil {
		w.said.WriteString(text[content:sure])
	}
	return w.called == nil
}

// mayBeCall reports whether the start of an answer can be that of a call without a marker. It is one once it has a tool's name.
func (w *watcher) mayBeCall(text string) (may bool) {
	text = strings.Join(strings.Fields(text), "")
	for i, tool := range w.tools {
		for _, start := range []string{`{"name":"` + tool.name + `"`, `{"type":"function","name":"` + tool.name + `"`} {
			if strings.HasPrefix(text, start) {
				w.called = w.tools[i : i+1]
			}
			may = may || strings.HasPrefix(start, text)
		}
	}
	return may || w.called != nil
}

// release passes on so many bytes of what is held, with all the tokens.
func (w *watcher) release(n int) {
	if n > 0 || w.held.tokens != nil {
		w.emit(delta{text: w.held.text[:n], tokens: w.held.tokens})
		w.said.WriteString(w.held.text[:n])
		w.held = delta{text: w.held.text[n:]}
	}
}
