// Serve classifies the images that are posted to it, many at once.
//
//	go run ./examples/serve -model finetune.safetensors
//	curl --data-binary @cat.jpg localhost:8080/classify
//
// It asks for no password, so by default only this machine can reach it.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
)

// Together these bound the memory in use.
const (
	maxRequests = 64       // under way at once
	maxBytes    = 16 << 20 // of a request's body
	maxPixels   = 25e6     // of its image, which a small file may exceed
)

func main() {
	name := flag.String("model", "timm/resnet18.a1_in1k", "a `name` on Hugging Face, a folder or a checkpoint of finetune")
	address := flag.String("address", "127.0.0.1:8080", "the `host:port` to listen on")
	flag.Parse()

	model, err := vision.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	log.Printf("post images to http://%s/classify", listener.Addr())
	if err := serve(ctx, listener, newService(model)); err != nil {
		log.Fatal(err)
	}
}

// serve answers requests until ctx ends, and then finishes those that are under way.
func serve(ctx context.Context, listener net.Listener, s *service) error {
	routes := http.NewServeMux()
	routes.Handle("POST /classify", s)
	server := &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second, // also that of an idle connection
		WriteTimeout:      time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), server.WriteTimeout)
	defer cancel()
	return server.Shutdown(grace)
}

// A service shares one model among all requests. A model that is not being trained needs no lock.
type service struct {
	model           *vision.Model
	requests, cores chan struct{} // a token for each in use
}

func newService(model *vision.Model) *service {
	model.Network = nn.Func(jit.New(model.Network.Forward)) // traced once, as its input has one size
	return &service{model, make(chan struct{}, maxRequests), make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// ServeHTTP answers with the five likeliest classes, as JSON.
func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	default:
		http.Error(w, "too many requests are under way; try again", http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBytes))
	if errors.As(err, new(*http.MaxBytesError)) || pixels(body) > maxPixels {
		http.Error(w, fmt.Sprintf("an image may have %d bytes and %.0f pixels", maxBytes, maxPixels), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	select { // only now, so that a slow upload holds no core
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
