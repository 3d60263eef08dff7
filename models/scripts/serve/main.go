// Serve answers the clients of OpenAI's API with models that chat, complete, embed, rerank or transcribe.
//
// It prints its address once it answers. Ctrl-C lets the running requests finish, and a second one ends it at once.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/serve"
)

func main() {
	var names []string
	flag.Func("model", "a `name` on Hugging Face, a folder or a GGUF file; it may be repeated (default HuggingFaceTB/SmolLM2-135M-Instruct)", func(name string) error {
		names = append(names, name)
		return nil
	})
	address := flag.String("addr", "127.0.0.1:8080", "the `host:port` to listen on; any but a loopback address needs a key")
	key := flag.String("key", "", "the API `key` that clients must send (default $TINY_API_KEY, which other users cannot see)")
	batch := flag.Int("batch", 8, "how many `answers` a language model writes at once")
	tokens := flag.Int("context", 0, "the most `tokens` of a prompt and its answer (default 4096, unless the model or 2 GiB of caches take fewer)")
	requests := flag.Int("requests", 128, "how many `requests` may be under way at once")
	cli.Parse("serve [flags]")
	if flag.NArg() > 0 {
		cli.Misuse("name a model with -model")
	}
	if *batch < 1 || *tokens < 0 || *requests < 1 {
		cli.Misuse("-batch and -requests must be 1 or more, and -context may not be negative")
	}
	if names == nil {
		names = []string{"HuggingFaceTB/SmolLM2-135M-Instruct"}
	}

	server := serve.New(serve.Config{
		Key:    cmp.Or(*key, os.Getenv("TINY_API_KEY")),
		Limits: serve.Limits{Batch: *batch, Context: *tokens, Requests: *requests},
	})
	listener, err := server.Listen(*address) // before any download
	cli.Check(err)
	for _, name := range names {
		cli.Check(server.Load(name))
	}
	ctx := cli.UntilInterrupted()
	fmt.Printf("http://%s\n", listener.Addr())
	cli.Check(server.Serve(ctx, listener))
}
