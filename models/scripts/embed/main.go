// Embed prints a vector for each text, or with -images for each image, as one JSON array a line.
//
// CLIP and SigLIP take both, and give vectors that can be compared by their cosine. An image that cannot be read gets null.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/vision"
)

// textEmbedder loads a model of text, or the tower for texts of a model of both.
func textEmbedder(name, prompt string) func(context.Context, ...string) ([][]float32, error) {
	r, err := hub.Open(name)
	cli.Check(err)
	if _, other := r.Architecture("clip", "siglip"); other == nil {
		if prompt != "" {
			cli.Misuse("CLIP and SigLIP have no prompts for -prompt-name")
		}
		model, err := vision.Load(name)
		cli.Check(err)
		return model.EmbedTexts
	}
	model, err := text.Load(name)
	cli.Check(err)
	return func(ctx context.Context, texts ...string) ([][]float32, error) {
		return model.EmbedAs(ctx, prompt, texts...)
	}
}

func embedImage(model *vision.Model, path string) ([]float32, error) {
	image, err := datasets.ImageFile(path)
	if err != nil {
		return nil, err
	}
	vectors, err := model.EmbedImages(context.Background(), image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return vectors[0], nil
}

func embedImages(name string) (status int) {
	model, err := vision.Load(name)
	cli.Check(err)
	for path := range cli.Files() {
		vector, err := embedImage(model, path)
		if err != nil {
			log.Print(err)
			status = 1
		}
		cli.PrintJSON(vector)
	}
	return status
}

func main() {
	name := flag.String("model", "", "a `name` on Hugging Face, or a folder (default sentence-transformers/all-MiniLM-L6-v2, or with -images facebook/dinov2-small)")
	prompt := flag.String("prompt-name", "", "the `name` of one of the model's prompts, such as query, in place of its default")
	images := flag.Bool("images", false, "take the paths of images in place of texts")
	flag.Bool("json", true, "print JSON, as it does anyway")
	cli.Parse("embed [flags] [TEXT...], or embed -images [flags] [IMAGE...]")
	if *images {
		if *prompt != "" {
			cli.Misuse("-prompt-name is for texts")
		}
		os.Exit(embedImages(cmp.Or(*name, "facebook/dinov2-small")))
	}
	embed := textEmbedder(cmp.Or(*name, "sentence-transformers/all-MiniLM-L6-v2"), *prompt)
	for texts := range cli.Texts(256) {
		vectors, err := embed(context.Background(), texts...)
		cli.Check(err)
		for _, vector := range vectors {
			cli.PrintJSON(vector)
		}
	}
}
