// Serve classifies the images that are posted to it, many at once.
//
//	go run ./examples/serve -model finetune
//	curl --data-binary @cat.jpg localhost:8080/classify
//
// Only this machine can reach it, unless TINY_API_KEY has a key for clients to send.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/serve"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
)

const maxPixels = 25e6 // of an image, which a small file may exceed

func main() {
	name := flag.String("model", "timm/resnet18.a1_in1k", "a `name` on Hugging Face, a folder or a checkpoint of finetune")
	address := flag.String("address", "127.0.0.1:8080", "the `host:port` to listen on")
	flag.Parse()

	model, err := vision.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	server := newServer(model, serve.Config{Key: os.Getenv("TINY_API_KEY")})
	listener, err := server.Listen(*address)
	if err != nil {
		log.Fatal(err)
	}
	ctx := cli.UntilInterrupted()
	log.Printf("post images to http://%s/classify", listener.Addr())
	if err := server.Serve(ctx, listener); err != nil {
		log.Fatal(err)
	}
}

// A classifier shares one model among all requests. A model that is not being trained needs no lock.
type classifier struct {
	model *vision.Model
	cores chan struct{} // a token for each in use
}

// newServer returns one with a route of our own. The server guards it, and bounds its requests and their bodies.
func newServer(model *vision.Model, config serve.Config) *serve.Server {
	model.Network = nn.Func(jit.New(model.Network.Forward)) // traced once, as its input has one size
	server := serve.New(config)
	server.Handle("POST /classify", classifier{model, make(chan struct{}, runtime.GOMAXPROCS(0))})
	return server
}

// ServeHTTP answers with the five likeliest classes, as JSON.
func (s classifier) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if pixels(body) > maxPixels {
		http.Error(w, fmt.Sprintf("an image may have %.0f pixels", maxPixels), http.StatusRequestEntityTooLarge)
		return
	}
	select {
	case s.cores <- struct{}{}:
		defer func() { <-s.cores }()
	case <-r.Context().Done():
		return
	}
	picture, err := datasets.DecodeImage(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	best, err := s.model.ClassifyImage(picture, 5)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(w).Encode(best)
	}
	if err != nil {
		log.Print(err)
		http.Error(w, "the image could not be classified", http.StatusInternalServerError)
	}
}

// pixels returns the size that the header of an image gives, or 0 if it has none.
func pixels(file []byte) int {
	count, _ := datasets.ImagePixels(file) // DecodeImage gives the same error
	return count
}
