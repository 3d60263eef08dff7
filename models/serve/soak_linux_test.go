package serve

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	soak      = flag.Duration("soak", 0, "how long TestSoak runs; without it, it is skipped")
	soakModel = flag.String("soak.model", "", "a language model, in place of the tiny one; without a chat template it is asked only for completions")
)

// A question is a request, and a check of its answer by the one that it got alone.
type question struct {
	path, body string
	right      func(reply) bool
}

// agrees reports whether two greedy answers are the same, up to a place where the first has a tie within rounding.
func agrees(want, got completion) bool {
	if len(got.Choices) != 1 || got.Usage.Prompt != want.Usage.Prompt {
		return false
	}
	tokens, _ := got.Choices[0].tokens()
	wanted, leads := want.Choices[0].tokens()
	for i, token := range wanted {
		if i >= len(tokens) || tokens[i] != token {
			return leads[i] < 1e-3
		}
	}
	return got.gist() == want.gist()
}

// tokens returns those of a chat or a completion, and by how much each was likelier than the next.
func (c choice) tokens() (tokens []string, leads []float64) {
	for _, token := range c.LogProbs.Content {
		tokens, leads = append(tokens, token.Token), append(leads, token.Top[0].LogProb-token.Top[1].LogProb)
	}
	for _, top := range c.LogProbs.Top {
		values := slices.Sorted(maps.Values(top)) // of which there is one if both read the same
		leads = append(leads, values[len(values)-1]-append([]float64{math.Inf(-1)}, values...)[len(values)-1])
	}
	return append(tokens, c.LogProbs.Tokens...), leads
}

func near(a, b float64) bool { return math.Abs(a-b) < 1e-4 }

func (s running) questions(model string, random *rand.Rand) (all []question) {
	words := func(most int) string {
		text := "a"
		for range random.IntN(most) {
			text += []string{" cat", " dog", " the", " a"}[random.IntN(4)]
		}
		return text
	}
	add := func(path, body string, right func(reply) bool) {
		all = append(all, question{"/v1/" + path, body, right})
	}
	chatting := s.post(chats, `{"model": %q, "max_tokens": 1, "messages": [{"role": "user", "content": "a"}]}`, model).status == http.StatusOK
	for i := range 16 {
		system, user := strings.Repeat("Be brief. ", 8*random.IntN(3)), words(60)
		path, members := "completions", fmt.Sprintf(`"logprobs": 2, "prompt": %q`, system+user)
		if chatting && i%4 > 0 {
			path, members = chats, fmt.Sprintf(`"logprobs": true, "top_logprobs": 2, "messages": [{"role": "system", "content": %q}, {"role": "user", "content": %q}]`, system, user)
		}
		members += fmt.Sprintf(`, "model": %q, "temperature": 0, "max_tokens": %d`, model, 1+random.IntN(40))
		want := as[completion](s.t, s.post(path, "{%s}", members))
		add(path, "{"+members+"}", func(r reply) bool {
			var got completion
			return json.Unmarshal([]byte(r.body), &got) == nil && agrees(want, got)
		})
		add(path, "{"+members+`, "stream": true, "stream_options": {"include_usage": true}}`, func(r reply) bool { return agrees(want, joined(r)) })

		body := fmt.Sprintf(`{"input": [%q, %q], "truncate": true}`, words(12), words(12))
		vector := as[vectors[[]float64]](s.t, s.post("embeddings", "%s", body)).Data[1].Embedding
		add("embeddings", body, func(r reply) bool {
			var got vectors[[]float64]
			return json.Unmarshal([]byte(r.body), &got) == nil && len(got.Data) == 2 && slices.EqualFunc(got.Data[1].Embedding, vector, near)
		})

		body = fmt.Sprintf(`{"query": %q, "documents": [%q, %q], "truncate": true}`, words(4), words(12), words(12))
		best := as[ranking](s.t, s.post("rerank", "%s", body)).Results[0].Score
		add("rerank", body, func(r reply) bool {
			var got ranking
			return json.Unmarshal([]byte(r.body), &got) == nil && len(got.Results) == 2 && near(got.Results[0].Score, best)
		})
	}
	file := warble(27_123)
	transcript := s.upload(file)
	add("", "", func(reply) bool { return s.upload(file) == transcript && transcript.status == 200 })
	return all
}

// misbehave asks a question badly, in one of several ways.
func (s running) misbehave(q question, random *rand.Rand) {
	half := q.body[:random.IntN(len(q.body))]
	switch random.IntN(6) {
	case 0: // it hangs up while it waits
		c := s.begin(q.path, len(q.body), q.body)
		time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
		c.Close()
	case 1: // or as the answer begins
		c := s.begin(q.path, len(q.body), q.body)
		_, _ = bufio.NewReader(c).ReadString('}')
		c.Close()
	case 2: // or within its body
		s.begin(q.path, len(q.body), half).Close()
	case 3:
		answerOn(s.begin(q.path, len(q.body), half)).refuses(s.t, 408, "request_timeout")
	case 4:
		s.do("POST "+q.path, half).refuses(s.t, 400, "invalid_json")
	case 5: // it is slow to send and to read, but within its rights
		c := s.begin(q.path, len(q.body), half)
		time.Sleep(100 * time.Millisecond)
		must(fmt.Fprint(c, q.body[len(half):]))
		time.Sleep(s.config.Patience / 2)
		if got := answerOn(c); !q.right(got) {
			s.t.Errorf("%s, sent slowly, got %v", q.body, got)
		}
	}
}

func residentMiB() int {
	var size, resident int
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))), &size, &resident))
	return resident * os.Getpagesize() >> 20
}

// Memory is flat if its median in the last quarter of the run is within 5% of that in the second.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("it takes minutes: go test ./models/serve -v -run Soak -soak 10m -timeout 15m")
	}
	s, name := start(t, Config{Limits: Limits{Patience: 3 * time.Second}}), "chat"
	check(s.Add("whisper", tinyWhisper(t)))
	if *soakModel != "" {
		name = *soakModel
		check(s.Load(name))
	}
	questions, before := s.questions(name, rand.New(rand.NewPCG(1, 1))), runtime.NumGoroutine()

	var group sync.WaitGroup
	var over atomic.Bool
	var good, bad atomic.Int64
	for client := range 32 {
		group.Go(func() {
			for random := rand.New(rand.NewPCG(2, uint64(client))); !over.Load() && !t.Failed(); {
				if q := questions[random.IntN(len(questions))]; client%8 < 3 && q.body != "" {
					s.misbehave(q, random)
					bad.Add(1)
				} else if got := s.do("POST "+q.path, q.body); q.right(got) {
					good.Add(1)
				} else {
					t.Errorf("%s got %v", q.body, got)
				}
			}
		})
	}
	const samples = 50 // in a quarter
	var resident, medians []int
	for len(resident) < 4*samples && !t.Failed() {
		time.Sleep(*soak / (4 * samples))
		resident = append(resident, residentMiB())
	}
	over.Store(true)
	if group.Wait(); t.Failed() {
		return
	}
	for quarter := range slices.Chunk(resident, samples) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[samples/2])
	}
	t.Logf("%d right answers beside %d bad requests; resident MiB by quarter %v, at most %d", good.Load(), bad.Load(), medians, slices.Max(resident))
	if medians[3] > medians[1]*105/100 {
		t.Error("the memory grows")
	}
	s.client.CloseIdleConnections()
	eventually(t, "nothing is left running", func() bool {
		return runtime.NumGoroutine() <= before+runtime.GOMAXPROCS(0) && !slices.ContainsFunc(s.served(), func(m *model) bool { return m.queued.Load() != 0 })
	})
}
