// Serve prints the tokens a second that one client and several get from our server and from llama.cpp's, on the same GGUF file.
// Run it from the root of the repository, on an idle machine:
//
//	go run ./bench/serve -model FILE [-llama-server PATH] [-clients 8] [-tokens 128] [-rounds 5] [-temperature 0]
//
// The servers take turns, on loopback, with the same number of threads. In a turn each client asks for one completion of a prompt
// that no other has had. Its time is that of the clients, from the first question to the last answer. The figures are the medians,
// after two turns that warm up.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

var (
	model       = flag.String("model", "", "a GGUF `file`")
	llamaServer = flag.String("llama-server", "llama-server", "the `path` of llama.cpp's server")
	clients     = flag.Int("clients", 8, "how many ask at once")
	tokens      = flag.Int("tokens", 128, "of each answer")
	rounds      = flag.Int("rounds", 5, "the turns of each server that count")
	temperature = flag.Float64("temperature", 0, "0 is greedy")
	threads     = flag.Int("threads", runtime.GOMAXPROCS(0), "of each server")
)

const warmUps = 2

func main() {
	log.SetFlags(0)
	if flag.Parse(); *model == "" || min(*clients, *tokens, *rounds, *threads) < 1 {
		log.Fatal("name a GGUF file with -model, and give numbers of 1 or more")
	}
	if err := compare(); err != nil {
		log.Fatal(err)
	}
}

func compare() error {
	tok, err := tokenizer.Load(*model)
	if err != nil {
		return err
	}
	noEnd := map[int]int{} // so that every answer has all its tokens
	for _, id := range tok.EndTokens() {
		noEnd[id] = -100
	}
	dir, err := os.MkdirTemp("", "serve")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var servers []*server
	for _, start := range []func(context.Context, string) (*server, error){startOurs, startLlamaCpp} {
		s, err := start(ctx, dir)
		if err != nil {
			return err
		}
		defer s.stop()
		servers = append(servers, s)
	}

	rates, asked := make([][2][]float64, len(servers)), 0
	for range warmUps + *rounds {
		for i, count := range []int{1, *clients} {
			for j, s := range servers {
				rate, err := s.turn(ctx, asked, count, noEnd)
				if err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				rates[j][i] = append(rates[j][i], rate)
			}
			asked += count
		}
	}
	fmt.Printf("%-22s %10s %10s %7s\n", "tokens a second", "1 client", fmt.Sprint(*clients, " clients"), "gain")
	for j, s := range servers {
		one, all := median(rates[j][0][warmUps:]), median(rates[j][1][warmUps:])
		fmt.Printf("%-22s %10.1f %10.1f %6.2fx\n", s.name, one, all, all/one)
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// turn has some clients ask at once, with the prompts from a number on, and returns their tokens a second.
func (s *server) turn(ctx context.Context, first, count int, bias map[int]int) (float64, error) {
	errs, begun := make([]error, count), time.Now()
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() {
			var answer struct {
				Usage struct {
					Tokens int `json:"completion_tokens"`
				}
			}
			errs[i] = s.ask(ctx, "/v1/completions", map[string]any{
				"model": *model, "prompt": fmt.Sprint(first+i, ". Once upon a time, in a village by the sea,"),
				"max_tokens": *tokens, "temperature": *temperature, "logit_bias": bias,
			}, &answer)
			if errs[i] == nil && answer.Usage.Tokens != *tokens {
				errs[i] = fmt.Errorf("an answer has %d tokens, not %d", answer.Usage.Tokens, *tokens)
			}
		})
	}
	all.Wait()
	return float64(count**tokens) / time.Since(begun).Seconds(), errors.Join(errs...)
}

// ask posts a question, or if that is nil gets the path.
func (s *server) ask(ctx context.Context, path string, question, answer any) error {
	method, body := http.MethodGet, []byte(nil)
	if question != nil {
		var err error
		if body, err = json.Marshal(question); err != nil {
			return err
		}
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return json.Unmarshal(body, answer)
}
