// Embed prints a vector for each text, as one JSON array a line.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"regexp"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/bert"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func main() {
	log.SetFlags(0)
	name := flag.String("model", "sentence-transformers/all-MiniLM-L6-v2", "a `name` on Hugging Face, or a folder")
	flag.Usage = func() {
		log.Print("usage: embed [flags] TEXT...")
		flag.PrintDefaults()
	}
	flag.Parse()
	if late := regexp.MustCompile(`^--?model(=|$)`); flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), late.MatchString) {
		flag.Usage()
		os.Exit(2)
	}
	model, err := bert.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	var vectors []float32
	if err := tensor.Try(func() { vectors = model.Embed(flag.Args()...).Float32s() }); err != nil {
		log.Fatal(err)
	}
	for vector := range slices.Chunk(vectors, len(vectors)/flag.NArg()) {
		if err := json.NewEncoder(os.Stdout).Encode(vector); err != nil {
			log.Fatal(err)
		}
	}
}
