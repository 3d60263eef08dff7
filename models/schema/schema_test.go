package schema

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// samples holds schemas, with texts that can be written under each and texts that cannot.
var samples = []struct {
	schema    string
	good, bad []string
}{
	{`true`, []string{`null`, ` [1, {"a": [true]}]`, `-0.5e-10`, `"é😀\n\u00e9"`}, []string{`01`, `1.`, `[1,]`, `[,1]`, `1 `, `  1`, "\"\n\"", "\"\xc0\x80\"", "\"\xed\xa0\x80\"", `"\ud800"`, "\"\xf4\x90\x80\x80\""}},
	{`{"type":"object"}`, []string{`{}`, "{\n  \"a\": 1,\n  \"\": {}\n}"}, []string{`[]`, `{"a"}`, `{,}`, "{\n\n}", "{\n" + strings.Repeat(" ", 33) + "}"}},
	{`{"type":"object","properties":{"b":{"type":"integer"},"a":{"type":["string","null"]},"c":false},"required":["a"]}`, []string{`{"a":null}`, `{"b":-3,"a":"x"}`}, []string{`{}`, `{"b":1}`, `{"b":1.5,"a":""}`, `{"a":"","c":1}`}},
	{`{"properties":{"a":{"const":1}},"additionalProperties":{"type":"boolean"},"required":["z"],"type":"object"}`, []string{`{"a":1,"z":true,"ab":false}`}, []string{`{"z":true,"a":true}`, `{"z":true,"\u0061":true}`}},
	{`{"enum":[1,12,1.50,"a<b","é",null,[1,{"k":"v"}],{}]}`, []string{`1`, `12`, `1.5`, `"a<b"`, `[1, {"k": "v"}]`, `{}`}, []string{`2`, `[1]`, `{"a":1}`}},
	{`{"enum":["a","bb",3,30,2.5],"minLength":2,"maximum":5,"type":["string","integer"]}`, []string{`"bb"`, `3`}, []string{`"a"`, `30`, `2.5`}},
	{`{"type":"array","prefixItems":[{"type":"boolean"},{"type":"null"}],"items":{"type":"integer"},"minItems":1,"maxItems":3}`, []string{`[true]`, `[false,null,4]`}, []string{`[]`, `[true,1]`, `[true,null,1,2]`}},
	{`{"type":"integer","minimum":-15,"exclusiveMaximum":230}`, []string{`-15`, `0`, `229`}, []string{`-16`, `230`, `1000`}},
	{`{"type":"number","exclusiveMinimum":0,"maximum":0.25}`, []string{`0.25`, `0.0001`, `0.250`}, []string{`0`, `0.0`, `0.251`, `-0.1`}},
	{`{"type":"number","minimum":-1.7976931348623157e308,"exclusiveMaximum":-99.5}`, []string{`-100`, `-99.51`}, []string{`-99.5`, `-9`}},
	{`{"type":"string","minLength":2,"maxLength":3}`, []string{`"😀é"`, `"\n\t\\"`}, []string{`"😀"`, `"abcd"`}},
	{`{"type":"string","pattern":"^(ab|[é-ü]{3})+$","minLength":5,"maxLength":7}`, []string{`"abéñü"`, `"ababab"`}, []string{`"abab"`, `"abababab"`}},
	{`{"type":"string","allOf":[{"pattern":"\\d"},{"pattern":"^\\S+\\.[^\\s]$"},{"pattern":"(?i)k"}],"maxLength":6}`, []string{`"K1.x"`}, []string{`"k.x"`, "\"k1\u00a0.x\""}},
	{`{"$defs":{"N":{"type":"object","properties":{"v":{"type":"integer"},"next":{"anyOf":[{"$ref":"#/$defs/N"},{"type":"null"}],"default":null}},"required":["v","next"],"additionalProperties":false}},"$ref":"#/$defs/N"}`, []string{`{"v":1,"next":{"v":2,"next":null}}`}, []string{`{"v":1,"next":{}}`}},
	{`{"oneOf":[{"properties":{"t":{"const":"cat"},"n":{"type":"integer"}}},{"properties":{"t":{"const":"dog"}}}],"required":["t"],"type":"object","discriminator":{"propertyName":"t"}}`, []string{`{"t":"cat","n":9}`, `{"t":"dog"}`}, []string{`{"t":"cow"}`}},
	{`{"allOf":[{"properties":{"a":{"minimum":3}},"required":["a"]},{"properties":{"a":{"type":"integer","maximum":4}},"additionalProperties":false},{"properties":{"b":true}}],"type":"object"}`, []string{`{"a":4}`}, []string{`{"a":2}`, `{"a":3,"b":1}`}},
	{`{"anyOf":[{"type":"array","items":{"$ref":"#"},"maxItems":2},{"type":"array","items":{"$ref":"#"},"minItems":1},{"type":"null"}]}`, []string{strings.Repeat("[", 12) + strings.Repeat("]", 12)}, []string{`[1]`}},
	{`{"type":"string","format":"date"}`, []string{`"2024-02-29"`, `"2000-02-29"`, `"1999-12-31"`}, []string{`"2023-02-29"`, `"1900-02-29"`, `"2024-04-31"`}},
}

// pieces is a vocabulary: an end, each byte, and longer tokens, one of them twice.
var pieces = func() []string {
	tokens := []string{""}
	for b := range 256 {
		tokens = append(tokens, string([]byte{byte(b)}))
	}
	return append(tokens, `{"`, `":`, `",`, `"}`, `"}`, `"]`, `},`, `]}`, `": "`, "true", "null", "12", "00", ".5", "é", "😀", "\xf0\x9f", "\x98\x80\"", `\u`, `\n`, "\n  ", "ab", "")
}()

func validator(text string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource("mem:schema", document); err != nil {
		return nil, err
	}
	return c.Compile("mem:schema")
}

func validate(oracle *jsonschema.Schema, text string) error {
	v, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil || !utf8.ValidString(text) {
		return fmt.Errorf("it is not JSON in UTF-8: %w", err)
	}
	return oracle.Validate(v)
}

// write draws tokens from those that are allowed, and reports whether the text ended in time.
func write(t *testing.T, v *Vocabulary, s *Schema, random *rand.Rand) (text string, ended bool) {
	t.Helper()
	m, logits := v.Start(s), make([]float32, len(pieces)+1)
	for range 300 {
		for id := range logits {
			if logits[id] = random.Float32(); id < len(pieces) && strings.ContainsAny(pieces[id], `"]},:@.`) && random.IntN(20) == 0 {
				logits[id]++
			}
		}
		if m.Mask(logits); m.Complete() {
			logits[0] = 1
		}
		best := 0
		for id, logit := range logits {
			if logit > logits[best] {
				best = id
			}
		}
		if logits[best] < 0 {
			t.Fatalf("%q is a dead end", text)
		} else if best == 0 {
			return text, true
		}
		text += pieces[best]
		m.Accept(best)
	}
	return text, false
}

// checkWritten returns how many of some texts ended, all of which must be valid.
func checkWritten(t *testing.T, v *Vocabulary, s *Schema, source string, texts int) (finished int) {
	t.Helper()
	oracle, err := validator(source)
	if err != nil {
		return 0
	}
	random := rand.New(rand.NewPCG(1, uint64(len(source))))
	for range texts {
		if text, ended := write(t, v, s, random); ended {
			if finished++; validate(oracle, text) != nil {
				t.Fatalf("%s\ngave %q: %v", source, text, validate(oracle, text))
			}
		}
	}
	return finished
}

func mustCompile(t *testing.T, source string) *Schema {
	t.Helper()
	s, err := Compile([]byte(source))
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return s
}

func TestSamples(t *testing.T) {
	v := NewVocabulary(pieces)
	for _, c := range samples {
		s := mustCompile(t, c.schema)
		for i, text := range append(c.good, c.bad...) {
			if _, whole := s.Match(text); whole != (i < len(c.good)) {
				t.Errorf("%s: %q is whole: %v", c.schema, text, whole)
			}
		}
		if checkWritten(t, v, s, c.schema, 20) == 0 {
			t.Errorf("%s: no text ended", c.schema)
		}
	}
}

func TestFormatsValidate(t *testing.T) {
	v := NewVocabulary(pieces)
	for format := range formats {
		source := fmt.Sprintf(`{"type":"string","format":%q}`, format)
		if checkWritten(t, v, mustCompile(t, source), source, 30) == 0 {
			t.Errorf("%s: no text ended", format)
		}
	}
}

func randomSchema(r *rand.Rand, depth int) string {
	pick := func(of ...string) string { return of[r.IntN(len(of))] }
	sub := func() string {
		if depth == 0 {
			return pick(`true`, `false`, `{"type":"integer"}`, `{"const":"a"}`, `{"type":"null"}`, `{"$ref":"#"}`)
		}
		return randomSchema(r, depth-1)
	}
	size, number := func() string { return fmt.Sprint(r.IntN(4)) }, func() string { return pick("-20", "-0.5", "0", "0.125", "1", "7", "100.5") }
	two := func() string { return "[" + sub() + "," + sub() + "]" }
	keywords := []struct {
		name  string
		value func() string
	}{
		{"type", func() string {
			return pick(`"object"`, `"array"`, `"string"`, `"number"`, `"integer"`, `["integer","string"]`)
		}},
		{"enum", func() string { return pick(`[1,"a",null]`, `[0.125,"abc",[1],{"a":1}]`, `[true,7,"b"]`) }},
		{"properties", func() string { return `{"a":` + sub() + `,` + pick(`"b"`, `"ab"`) + `:` + sub() + `}` }},
		{"required", func() string { return pick(`["a"]`, `["b","a"]`, `["c"]`) }},
		{"pattern", func() string { return pick(`"^a*$"`, `"b"`, `"^(..)+$"`, `"^[^a]|é$"`) }},
		{"additionalProperties", sub}, {"items", sub}, {"prefixItems", two}, {"allOf", two}, {"anyOf", two}, {"oneOf", two},
		{"minItems", size}, {"maxItems", size}, {"minLength", size}, {"maxLength", size},
		{"minimum", number}, {"maximum", number}, {"exclusiveMinimum", number}, {"exclusiveMaximum", number},
	}
	var parts []string
	for i, k := range keywords {
		if r.IntN(7) == 0 || i == 0 && r.IntN(3) > 0 {
			parts = append(parts, fmt.Sprintf("%q:%s", k.name, k.value()))
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func TestWhateverIsWrittenValidates(t *testing.T) {
	v, random, finished := NewVocabulary(pieces), rand.New(rand.NewPCG(2, 4)), 0
	for i := range 400 {
		source := randomSchema(random, i%3)
		if s, err := Compile([]byte(source)); err == nil {
			finished += checkWritten(t, v, s, source, 4)
		}
	}
	if finished < 500 {
		t.Errorf("only %d texts ended", finished)
	}
}

func TestBoundsAllowJustTheirNumbers(t *testing.T) {
	for _, bounds := range [][2]int{{-120, -7}, {-3, 15}, {0, 0}, {99, 101}} {
		s := mustCompile(t, fmt.Sprintf(`{"type":"number","minimum":%g,"maximum":%g}`, float64(bounds[0])/10, float64(bounds[1])/10))
		for tenths := -150; tenths < 150; tenths++ {
			if _, whole := s.Match(fmt.Sprint(float64(tenths) / 10)); whole != (bounds[0] <= tenths && tenths <= bounds[1]) {
				t.Errorf("%d tenths within %v: %v", tenths, bounds, whole)
			}
		}
	}
}

func TestMasksAgreeWithMatchingInLittleMemory(t *testing.T) {
	v := NewVocabulary(pieces)
	v.limit = 20 << 10
	const text = `{"é": ["😀\u00e9", -12.5], "b": true}`
	m := v.Start(Object())
	for i := range len(text) {
		logits := make([]float32, len(pieces))
		if m.Mask(logits); m.Complete() {
			t.Fatalf("%q is complete", text[:i])
		}
		for id, piece := range pieces {
			if begun, _ := Object().Match(text[:i] + piece); (begun && piece != "") == math.IsInf(float64(logits[id]), -1) {
				t.Errorf("after %q, %q has the logit %v", text[:i], piece, logits[id])
			}
		}
		if m.Accept(1 + int(text[i])); len(v.states) > 10 {
			t.Fatalf("%d states are kept", len(v.states))
		}
	}
	complete := m.Complete()
	if m.Accept(0); !complete || m.Complete() {
		t.Errorf("the text is complete: %v, and after a special token: %v", complete, m.Complete())
	}
}

func TestAMaskThatIsTooMuchWorkForbidsAll(t *testing.T) {
	var choices []string
	for i := range 200 {
		choices = append(choices, fmt.Sprintf(`{"type":"string","maxLength":%d}`, 100+i))
	}
	v := NewVocabulary(pieces)
	for source, want := range map[string]bool{choices[0]: true, `{"anyOf":[` + strings.Join(choices, ",") + `]}`: false} {
		m, logits := v.Start(mustCompile(t, source)), make([]float32, len(pieces))
		m.Accept(1 + '"')
		m.credit = 1<<20 - tokenCredit
		m.Mask(logits)
		if m.Accept(1 + '"'); slices.Contains(logits, 0) != want || m.Complete() != want {
			t.Errorf("%.60s: want %v that a token is allowed and the text ends", source, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	either := `{"anyOf":[{"minimum":1},{"minimum":2}]}`
	for source, want := range map[string]string{
		`{"properties":{"a":{"uniqueItems":true}}}`: `"uniqueItems" at #/properties/a`,
		`{"not":{}}`:               `"not"`,
		`{"format":"color"}`:       `"color"`,
		`{"pattern":"(?=a)"}`:      `"pattern"`,
		`{"pattern":"\\bx"}`:       `\b`,
		`{"pattern":"a.{40}$"}`:    "too complex",
		`{"type":"text"}`:          `no type "text"`,
		`{"minimum":1e99999999}`:   "out of range",
		`{"minimum":true}`:         "must be a number",
		`{"$ref":"other.json"}`:    "within the schema",
		`{"$ref":"#/$defs/a"}`:     "leads nowhere",
		`{"anyOf":[{"$ref":"#"}]}`: "back to itself",
		`{"items":[{}]}`:           "not a schema",
		`{"type":"null"} x`:        "not JSON",
		`{"oneOf":[{"type":"number"},{"type":"integer"}]}`:                   `"oneOf"`,
		`{"type":"integer","minimum":0.2,"maximum":0.8}`:                     "no value",
		`{"type":"object","properties":{"a":{"$ref":"#"}},"required":["a"]}`: "no value",
		`{"allOf":[` + strings.Repeat(either+",", 40) + `true]}`:             "256 choices",
		strings.Repeat(`{"items":`, 70) + "true" + strings.Repeat("}", 70):   "64 deep",
		`{"title":"` + strings.Repeat("a", MaxBytes) + `"}`:                  "the limit is",
	} {
		if _, err := Compile([]byte(source)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: %v lacks %s", source, err, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range samples {
		f.Add(c.schema)
	}
	v := NewVocabulary(pieces)
	f.Fuzz(func(t *testing.T, source string) {
		if s, err := Compile([]byte(source)); err == nil && utf8.ValidString(source) {
			checkWritten(t, v, s, source, 2)
		}
	})
}
