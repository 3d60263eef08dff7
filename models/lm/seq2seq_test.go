package lm

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/t5"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	seq2seqs       = []string{"t5", "flan", "mt5", "bart", "marian", "marian-apart"}
	recordedSource = []int{5, 9, 3, 17, 30, 8, 8, 21, 3, 11, 6, 2}
)

func seq2seq(folder string) *Seq2Seq { return bare(folder).Network.(*Seq2Seq) }

func TestEncoderDecodersAgreeWithTransformers(t *testing.T) {
	for _, name := range seq2seqs {
		s := seq2seq("testdata/" + name)
		oracle.Agrees(t, "testdata/"+name, s, 1e-4, func(in state.Dict) state.Dict {
			target := in["labels"].Pad([]int{1, -1}, tensor.Fill(s.Start()))
			forward := s.EncoderDecoder.(interface {
				Forward(source, mask, target *tensor.Tensor) *tensor.Tensor
			}).Forward
			return state.Dict{
				"logits": forward(in["source"], in["mask"], target.MaskedFill(target.Eq(Ignored), s.padding())),
				"loss":   s.Loss(in["source"], in["mask"], in["labels"]),
			}
		})
	}
}

func TestSearchesGiveTransformersTokens(t *testing.T) {
	type search struct {
		Keys json.RawMessage
		IDs  []int
	}
	for name, searches := range expect.Recorded[[]search](t, "searches.json") {
		folder, prompt := "testdata/"+name, recordedSource
		var session *Session
		if name == "llama" {
			session = NewSession(tiny(name))
		} else {
			s := seq2seq(folder)
			session, prompt = NewSession(must(s.Given(recordedSource))), []int{s.Start()}
		}
		for _, want := range searches {
			a := must(readAdvice(must(hub.Open(oracle.With(t, folder, `{"generation_config.json": `+string(want.Keys)+`}`)))))
			got, err := followed(session, prompt, a)
			if err != nil || a.refusal != nil || !slices.Equal(got, want.IDs) {
				t.Errorf("%s with %s: got %v (%v, %v), want %v", name, want.Keys, got, err, a.refusal, want.IDs)
			}
		}
	}
}

func TestBeamsOutgrowTheirCaches(t *testing.T) {
	decoder := must(seq2seq("testdata/flan").Given(recordedSource))
	session, beams := NewSession(decoder), []generation.Beam{{IDs: []int{0}}, {IDs: []int{0}}}
	must(session.Logits([]int{0}))
	rows := session.branch(2, 1)
	var got []float32
	swap := func(i int) {
		beams = []generation.Beam{{IDs: append(slices.Clone(beams[1].IDs), i%7), Parent: 1}, {IDs: append(slices.Clone(beams[0].IDs), 31-i%5)}}
		got = rows.advance(beams)
	}
	for i := range 69 {
		swap(i)
	}
	if work := expect.Work(func() { swap(69) }); work.Copied >= int64(4*rows.caches[0].Keys.Size()) {
		t.Errorf("a step copies whole caches: %+v", work)
	}
	want := decoder.Forward(tensor.New([][]int{beams[0].IDs, beams[1].IDs})).Narrow(1, 70, 1).LogSoftmax(-1)
	expect.Close(t, "the scores", tensor.New(got).Float64s(), want.Float64s(), 1e-4)
}

func TestTheHigherRankChoosesBetweenBeamsAndDraws(t *testing.T) {
	script := []Option{Fallback(Temperature(0.8)), Fallback(Beams(1))}
	for _, c := range []struct {
		keys string
		opts []Option
		want []float64 // beams, temperature
	}{
		{`"num_beams": 4`, script, []float64{4, 0}},
		{`"num_beams": 4`, []Option{Temperature(0.5)}, []float64{1, 0.5}},
		{`"do_sample": true`, append(script, Beams(2)), []float64{2, 0}},
		{`"do_sample": true`, []Option{Fallback(Beams(2))}, []float64{1, 1}},
	} {
		s := configure(advised(t, c.keys).advice, c.opts)
		expect.Close(t, c.keys, []float64{float64(s.search.Beams), s.temperature}, c.want, 0)
	}
	for keys, cause := range map[string]string{
		`"do_sample": true`: "at random", `"num_beam_groups": 2`: "num_beam_groups", `"stop_strings": "x"`: "stop_strings",
	} {
		_, err := advised(t, `"num_beams": 2, `+keys).Generate("foxes")
		wantError(t, err, cause)
	}
}

func TestAnEncoderDecoderSaysWhatItCannotDo(t *testing.T) {
	s := seq2seq("testdata/bart")
	_, err := s.Given(make([]int, 97))
	wantError(t, err, "97 tokens do not fit the model's context of 96")
	_, err = s.Given([]int{32})
	wantError(t, err, "out of range")
	_, err = NewSession(s).Logits([]int{2})
	wantError(t, err, "needs a source")
	ids, err := NewSession(must(s.Given(recordedSource))).Sample([]int{2}, Beams(3))
	if wantError(t, err, "context of 96"); len(ids) != 96 {
		t.Errorf("got %d tokens before the context was full", len(ids))
	}
}

func TestASplitModelSearchesAsAWholeOneDoes(t *testing.T) {
	m := tiny("llama").Network.(*llama.Model)
	want := must(NewSession(m).Sample(recordedSource, Beams(3), Tokens(8)))
	m.Shard("cpu:0,cpu:1")
	if got, err := NewSession(m).Sample(recordedSource, Beams(3), Tokens(8)); !slices.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func TestEncoderDecodersAreSavedAsTheyWereLoaded(t *testing.T) {
	for _, name := range seq2seqs {
		folder := t.TempDir()
		if err := bare("testdata/" + name).Save(folder); err != nil {
			t.Fatal(err)
		}
		got := must(state.Load(folder))
		for key, want := range must(state.Load("testdata/" + name)) {
			if got[key] == nil || !slices.Equal(got[key].Float32s(), want.Float32s()) {
				t.Errorf("%s: %s is %v", name, key, got[key])
			}
		}
		bare(folder)
	}
}

func TestAnEncoderDecoderLearnsPairsOfTexts(t *testing.T) {
	tensor.Seed(1)
	words := must(tokenizer.Load("../text/testdata/roberta"))
	end, _ := words.EOS()
	s := &Seq2Seq{EncoderDecoder: t5.New(t5.Config{Vocabulary: 64, Width: 32, Inner: 32, Heads: 4, HeadDim: 8, Layers: 1, Start: 1})}
	m, sources, targets := &Model{Network: s, Tokenizer: words, Ends: []int{end}}, []string{"who sat?", "the cat sat on the mat"}, []string{"the red hat", "so"}
	source, mask, labels, err := m.Pairs(sources, targets)
	if err != nil {
		t.Fatal(err)
	}
	must(m.Generate(sources[0], Tokens(1))) // whose plan must not keep the old weights
	opt := optim.NewAdam(nn.Parameters(m), 0.01)
	step := jit.New(func() {
		opt.ZeroGrad()
		s.Loss(source, mask, labels).Backward()
		opt.Step()
	})
	for range 150 {
		step()
	}
	if loss := s.Loss(source, mask, labels).Item(); !(loss < 0.02) {
		t.Fatalf("the loss is %v", loss)
	}
	var all sync.WaitGroup
	for i := range sources {
		all.Go(func() {
			if got, err := m.Generate(sources[i], Fallback(Temperature(9)), Beams(1+i)); got != targets[i] {
				t.Errorf("got %q (%v), want %q", got, err, targets[i])
			}
		})
	}
	all.Wait()
	_, _, _, err = m.Pairs(sources, targets[:1])
	wantError(t, err, "1 for 2")
}

func TestRealEncoderDecodersAndBeams(t *testing.T) {
	names := []string{"google-t5/t5-small"}
	if os.Getenv("TINY_TEST_MODELS") == "all" {
		names = append(names, "google/flan-t5-small", "facebook/bart-large-cnn", "distilbert/distilgpt2")
	}
	for name, want := range oracle.Answers[struct{ Prompt, Own, Beams string }](t, "testdata/record_seq2seq.py", names...) {
		m := must(Load(name))
		if got := must(m.Generate(want.Prompt, Tokens(80))); got != want.Own {
			t.Errorf("%s: got %q, want %q", name, got, want.Own)
		}
		if got := must(m.Generate(want.Prompt, Tokens(24), Beams(3), NoRepeat(2), LengthPenalty(1.5))); got != want.Beams {
			t.Errorf("%s by beams: got %q, want %q", name, got, want.Beams)
		}
		t.Log(name, strings.TrimSpace(want.Own))
	}
}
