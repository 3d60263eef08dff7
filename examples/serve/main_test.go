package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/models/serve"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	testdata  = "../../models/vision/testdata/"
	tinyModel = testdata + "basic"
	clients   = 32
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A running server is stopped by its test, or at the end of that.
type running struct {
	client *http.Client
	url    string
	stop   func() error
}

func start(t *testing.T, model string) running {
	listener, s := must(net.Listen("tcp", "127.0.0.1:0")), newServer(must(vision.Load(model)), serve.Config{Logger: slog.New(slog.DiscardHandler)})
	transport := &http.Transport{MaxConnsPerHost: clients, MaxIdleConnsPerHost: clients, ExpectContinueTimeout: time.Minute}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.Serve(ctx, listener) }()
	stop := sync.OnceValue(func() error {
		transport.CloseIdleConnections()
		cancel()
		return <-ended
	})
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return running{&http.Client{Transport: transport}, fmt.Sprintf("http://%s/classify", listener.Addr()), stop}
}

// A question is an image file and the right answer to it.
type question struct {
	file []byte
	want []vision.Prediction
}

// recorded returns the images that have answers of PyTorch for the tiny model.
func recorded() (questions []question) {
	var logits map[string]map[string][]float64
	if err := json.Unmarshal(must(os.ReadFile(testdata+"answers.json")), &logits); err != nil {
		panic(err)
	}
	for name, values := range logits["basic"] {
		q := question{file: must(os.ReadFile(testdata + name))}
		top, classes := tensor.New(values).Softmax(0).TopK(5, 0)
		for i, class := range classes.Ints() {
			q.want = append(q.want, vision.Prediction{Class: class, Probability: top.Float64s()[i], Label: "abcdef"[class:][:1]})
		}
		questions = append(questions, q)
	}
	return questions
}

func (q question) check(response *http.Response, err error) error {
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	var got []vision.Prediction
	if err != nil || json.Unmarshal(text, &got) != nil || !slices.EqualFunc(got, q.want, func(a, b vision.Prediction) bool {
		return a.Class == b.Class && a.Label == b.Label && math.Abs(a.Probability-b.Probability) <= 1e-5
	}) {
		return fmt.Errorf("got %s: %s (%w), want %v", response.Status, text, err, q.want)
	}
	return nil
}

// crowd has each client ask its next question for as long as more says so, and checks every answer.
func (s running) crowd(t *testing.T, questions []question, more func(answered int) bool) {
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for n := 0; more(n) && !t.Failed(); n++ {
				q := questions[(client+n)%len(questions)]
				if err := q.check(s.client.Post(s.url, "", bytes.NewReader(q.file))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
}

func TestManyClientsGetPyTorchsAnswers(t *testing.T) {
	start(t, tinyModel).crowd(t, recorded(), func(answered int) bool { return answered < 3 })
}

func TestRefusals(t *testing.T) {
	s, good := start(t, tinyModel), recorded()[0].file
	refused := func(body []byte, status int, reason string) {
		t.Helper()
		response := must(s.client.Post(s.url, "", bytes.NewReader(body)))
		defer response.Body.Close()
		if text := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(text, reason) {
			t.Errorf("got %s: %s, want %d: %s", response.Status, text, status, reason)
		}
	}
	var page bytes.Buffer
	if err := png.Encode(&page, image.NewGray(image.Rect(0, 0, 5000, 5001))); err != nil {
		t.Fatal(err)
	}
	refused(nil, 400, "not a JPEG")
	refused(good[:len(good)/2], 400, "cannot read the image")
	refused(make([]byte, 25<<20+1), 413, "26214400 bytes")
	refused(page.Bytes(), 413, "25000000 pixels")
}

func TestStoppingFinishesARequest(t *testing.T) {
	s, q := start(t, tinyModel), recorded()[0]
	body, upload := io.Pipe()
	trace := &httptrace.ClientTrace{Got100Continue: func() { // the handler has begun to read
		go func() {
			time.AfterFunc(100*time.Millisecond, func() {
				_, err := upload.Write(q.file)
				upload.CloseWithError(err)
			})
			body.CloseWithError(fmt.Errorf("the server stopped first: %w", s.stop()))
		}()
	}}
	request := must(http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), trace), "POST", s.url, body))
	request.Header.Set("Expect", "100-continue")
	if err := q.check(s.client.Do(request)); err != nil {
		t.Error(err)
	}
}
