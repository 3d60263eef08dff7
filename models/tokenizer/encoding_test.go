package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

// recordedCalls are what record_encodings.py writes for a tokenizer.
type recordedCalls struct {
	Longest int
	Typed   bool
	Plain   []struct {
		answer
		Target []int
	}
	Calls []struct {
		Call           call
		Texts, Seconds []string
		Rows           []row
		Joined         *string
	}
}

type call struct {
	Truncation, Padding string
	Length              int `json:"max_length"`
	Stride              *int
	Special             *bool `json:"add_special_tokens"`
}

func (c call) options() (opts []Option) {
	add := func(wanted bool, o Option) {
		if wanted {
			opts = append(opts, o)
		}
	}
	add(c.Truncation != "", Truncate(c.Length))
	add(c.Truncation == "only_first", OnlyFirst())
	add(c.Truncation == "only_second", OnlySecond())
	add(c.Padding == "longest", Pad())
	add(c.Padding == "max_length", PadTo(c.Length))
	add(c.Special != nil, Bare())
	if c.Stride != nil {
		opts = append(opts, Stride(*c.Stride))
	}
	return opts
}

type row struct {
	IDs, Words, Offsets []int
	Flags, Types        string
}

func digits(values []int) string {
	return strings.NewReplacer("-1", "-", " ", "", "[", "", "]", "").Replace(fmt.Sprint(values))
}

func rowOf(e Encoding, texts []string) row {
	r, special := row{IDs: e.IDs, Words: e.Words, Types: digits(e.TypeIDs)}, make([]int, len(e.IDs))
	for i, at := range e.Offsets {
		at = at.Characters(texts[max(e.Sequences[i], 0)])
		if r.Offsets = append(r.Offsets, at.Start, at.End); e.Special[i] {
			special[i] = 1
		}
	}
	r.Flags = digits(e.Mask) + " " + digits(special) + " " + digits(e.Sequences)
	return r
}

func compareCalls(t *testing.T, name string, tok *Tokenizer, want recordedCalls) {
	if longest, _ := tok.MaxLength(); longest != want.Longest || tok.UsesTypeIDs() != want.Typed {
		t.Errorf("%s: takes %d tokens, and type ids: %t", name, longest, tok.UsesTypeIDs())
	}
	for _, p := range want.Plain {
		target := p.Target
		if target == nil {
			target = p.IDs
		}
		if got, second := tok.Encode(p.Text), tok.Target().Encode(p.Text); !slices.Equal(got, p.IDs) || !slices.Equal(second, target) {
			t.Errorf("%s: %+q is\n%v %v, want\n%v %v", name, p.Text, got, second, p.IDs, target)
			return
		}
		if got := tok.Decode(target); got != p.Decoded {
			t.Errorf("%s: decoded\n%+q, want\n%+q", name, got, p.Decoded)
			return
		}
	}
	for _, c := range want.Calls {
		all, err := tok.TokenizeBatch(c.Texts, c.Seconds, c.Call.options()...)
		if err != nil {
			t.Fatalf("%s: %+v: %v", name, c.Call, err)
		}
		var tokens []string
		for _, id := range all[0].IDs {
			tokens = append(tokens, tok.Token(id))
		}
		if got := tok.JoinTokens(tokens); c.Joined != nil && got != *c.Joined {
			t.Errorf("%q are joined as %q, want %q", tokens, got, *c.Joined)
		}
		if got := tok.Join(all[0].IDs); c.Joined != nil && got != *c.Joined {
			t.Errorf("%s: joined %q, want %q", name, got, *c.Joined)
		}
		rows := c.Rows
		for i, first := range all {
			texts := []string{c.Texts[i]}
			if c.Seconds != nil {
				texts = append(texts, c.Seconds[i])
			}
			for window, e := range append([]Encoding{first}, first.Overflow...) {
				got := rowOf(e, texts)
				if c.Joined == nil { // a class that is written in Python, and tells no more
					got = row{IDs: got.IDs}
				}
				if window > 0 && !want.Typed && len(rows) > 0 {
					got.Types = rows[0].Types // the library does not put these into the template, and no model sees them
				}
				if len(rows) == 0 || fmt.Sprint(got) != fmt.Sprint(rows[0]) {
					t.Errorf("%s: %+v: window %d of %+q is\n%v, want\n%v", name, c.Call, window, texts, got, rows[:min(len(rows), 1)])
					return
				}
				rows = rows[1:]
			}
		}
		if len(rows) > 0 {
			t.Errorf("%s: %+v: %d windows are missing", name, c.Call, len(rows))
		}
	}
}

// A small is a tokenizer whose files are in testdata under other names.
type small struct {
	recordedCalls
	Files  map[string]string
	Config json.RawMessage
}

func (s small) load(t testing.TB) *Tokenizer {
	files := map[string]string{"tokenizer_config.json": string(s.Config)}
	for name, source := range s.Files {
		files[name] = testdata(t, source)
	}
	return load(t, folderOf(t, files))
}

func TestEncodings(t *testing.T) {
	for _, s := range expect.Recorded[[]small](t, "encodings.json")["all"] {
		compareCalls(t, fmt.Sprintf("%v with %s", s.Files, s.Config), s.load(t), s.recordedCalls)
	}
}

func TestEncodingsOfRealModels(t *testing.T) {
	models := []string{"sentence-transformers/all-MiniLM-L6-v2", "FacebookAI/roberta-base", "google-t5/t5-small"}
	if os.Getenv("TINY_TEST_MODELS") == "all" {
		models = append(models, "openai-community/gpt2", "google-bert/bert-base-cased", "sentence-transformers/all-mpnet-base-v2",
			"answerdotai/ModernBERT-base", "EleutherAI/pythia-70m", "FacebookAI/xlm-roberta-base", "google/siglip-base-patch16-224", "dslim/bert-base-NER")
	}
	for name, want := range oracle.Answers[recordedCalls](t, "testdata/record_encodings.py", models...) {
		compareCalls(t, name, load(t, name), want)
	}
}

func TestTheEndOfALongTextIsNotTokenizedToBeCutOff(t *testing.T) {
	words := strings.Repeat("the café  sat. 東京 <mask>[SEP]\n", 500)
	for _, name := range []string{"bert", "gpt2", "llama2", "unigram"} {
		tok := load(t, "testdata/"+name)
		for _, start := range []string{"", "a" + strings.Repeat(" ", 8260) + "<mask>", strings.Repeat("a", 8300)} {
			want, got := tok.locate(start+words, math.MaxInt), tok.locate(start+words, 9)
			if n := min(len(want.ids), 10); !slices.Equal(got.ids[:n], want.ids[:n]) || !slices.Equal(got.places[:n], want.places[:n]) {
				t.Errorf("%s: %.9q begins with %v, want %v", name, start, got.ids[:n], want.ids[:n])
			}
		}
	}
	bert, long := load(t, "testdata/bert"), strings.Repeat("the ", 1<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	all, err := bert.TokenizeBatch([]string{long, long[:1<<15]}, []string{long[:1<<15], long}, Truncate(8))
	if runtime.ReadMemStats(&after); err != nil || after.TotalAlloc-before.TotalAlloc > 64<<20 {
		t.Fatalf("took %d bytes, with the error %v", after.TotalAlloc-before.TotalAlloc, err)
	}
	if got := digits(all[0].Sequences) + " " + digits(all[1].Sequences); got != "-000-11- -00-111-" {
		t.Errorf("the odd token is not the longer text's: %s", got)
	}
}

func TestOptionsThatCannotBeMet(t *testing.T) {
	bert, texts := load(t, "testdata/bert"), []string{"the quick brown foxes", "the"}
	for want, c := range map[string]struct {
		seconds []string
		opts    []Option
	}{
		"2 texts cannot be paired with 1": {texts[:1], nil},
		"needs a pair":                    {nil, []Option{OnlySecond()}},
		"needs OnlyFirst or OnlySecond":   {texts, []Option{Truncate(9), Stride(1)}},
		"is negative":                     {nil, []Option{Truncate(9), Stride(-1)}},
		"less than the 2 tokens":          {nil, []Option{Truncate(4), Stride(2)}},
		"no room for the 3 special":       {texts, []Option{Truncate(2)}},
		"leaves none of 5":                {texts, []Option{Truncate(5), OnlySecond()}},
		"no pad_token":                    {nil, []Option{Pad()}},
	} {
		if _, err := bert.TokenizeBatch(texts, c.seconds, c.opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

// FuzzOffsets checks that any bytes have the same ids with offsets as without, and that those lie in the text.
func FuzzOffsets(f *testing.F) {
	var all []*Tokenizer
	for _, s := range expect.Recorded[[]small](f, "encodings.json")["all"] {
		all = append(all, s.load(f))
	}
	for _, text := range []string{"", "a\xff\xfeb \xe4\xbd", " <mask> İ ﬁ  xyzzy  ", "e" + strings.Repeat("\u0301\u0323", 40) + " the"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range all {
			e, err := tok.Tokenize(text)
			if err != nil || !slices.Equal(e.IDs, tok.Encode(text)) {
				t.Fatalf("%q: got %v, %v, want %v", text, e.IDs, err, tok.Encode(text))
			}
			if slices.ContainsFunc(e.Offsets, func(s Span) bool { return s.Start < 0 || s.Start > s.End || s.End > len(text) }) {
				t.Fatalf("%q has the offsets %v", text, e.Offsets)
			}
		}
	})
}
