// Package jinja renders chat templates as transformers does: Jinja 3.1 in its immutable sandbox, with
// trim_blocks, lstrip_blocks, break and continue, and transformers' own tojson, raise_exception,
// strftime_now and {% generation %}.
//
// A template gives Python's text or an error. What this package lacks, such as {% include %}, groupby
// or arithmetic beyond 64 bits, is an error that names it.
//
// The lexer cuts the source into tokens, and the parser turns those straight into Go closures.
// Inside the package an error is a panic with a failure, which [Parse] and [Template.Render] return.
package jinja

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

const (
	maxSource  = 1 << 20 // bytes
	maxNesting = 200     // of brackets and blocks
	maxDepth   = 2000    // of expressions, calls and values, while rendering

	// Work is counted in bytes read or made, so it bounds both time and memory. What a rendering may do
	// and write grows with the values that it is given.
	stepWork                       = 32
	baseWork, workPerByte, maxWork = 32 << 20, 4096, 1 << 30
	baseOutput, outputPerByte      = 4 << 20, 16
)

// A Template may be rendered by several goroutines at once.
type Template struct {
	body *block
	now  func() time.Time
}

// Parse reads a template.
func Parse(source string) (_ *Template, err error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSource)
	}
	p := &parser{reads: map[string]int{}}
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	return &Template{p.template(), time.Now}, nil
}

// Render returns the template's text. It sees values as Python would see their JSON, so the fields of
// a struct and the keys of a [json.RawMessage] keep their order.
func (t *Template) Render(values map[string]any) (_ string, err error) {
	text, err := json.Marshal(values)
	if err != nil {
		return "", err
	}
	r := &renderer{
		work:      baseWork + workPerByte*min(len(text), (maxWork-baseWork)/workPerByte),
		maxOutput: baseOutput + outputPerByte*len(text),
		out:       new(strings.Builder),
		now:       t.now(),
	}
	defer catch(&err, &r.line)
	given := &scope{renderer: r, names: globals()}
	if d, ok := r.fromJSON(text).(*dict); ok { // a nil map is null
		for key, value := range d.all() {
			given.names[key.(string)] = value
		}
	}
	t.body.run(given, nil)
	return r.out.String(), nil
}

type failure string

func fail(format string, args ...any) failure { return failure(fmt.Sprintf(format, args...)) }

func unsupported(format string, args ...any) failure {
	return fail(format+" is not supported", args...)
}

func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = fmt.Errorf("line %d: %s", *line, cause)
	default:
		panic(cause)
	}
}

// A renderer is the state of one rendering.
type renderer struct {
	out       *strings.Builder
	line      int
	now       time.Time
	work      int // what is left
	depth     int
	maxOutput int
}

// spend counts work on n things of a size. It comes before the work wherever that may be much.
func (r *renderer) spend(n, size int) {
	if size > 0 && n > r.work/size {
		panic(fail("the template does too much work for a conversation of this size"))
	}
	r.work -= max(n, 0) * size
}

// enter begins a step that may have others within it, and leave ends that.
func (r *renderer) enter() {
	r.spend(1, stepWork)
	if r.depth++; r.depth > maxDepth {
		panic(fail("calls or values are nested too deeply"))
	}
}

func (r *renderer) leave() { r.depth-- }

// add appends texts to a builder, and counts the work.
func (r *renderer) add(to *strings.Builder, texts ...string) {
	for _, text := range texts {
		r.spend(len(text), 1)
		to.WriteString(text)
	}
}

func (r *renderer) write(text string) {
	if r.out.Len()+len(text) > r.maxOutput {
		panic(fail("the template writes more than %d bytes", r.maxOutput))
	}
	r.add(r.out, text)
}

// capture returns what run writes, in place of writing it.
func (r *renderer) capture(run func()) string {
	outer, inner := r.out, new(strings.Builder)
	r.out = inner
	run()
	r.out = outer
	return inner.String()
}
