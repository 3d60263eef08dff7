// Detect finds the objects in images, with a pretrained DETR.
//
// For each it prints a line: label, score, and the left, top, right and bottom of its box in pixels.
// With -json it prints a line for each image, which is null if that cannot be read.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/vision"
)

func detect(model *vision.Detector, threshold float64, path string) ([]vision.Object, error) {
	image, err := datasets.ImageFile(path)
	if err != nil {
		return nil, err
	}
	found, err := model.Detect(context.Background(), threshold, image)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found[0], nil
}

func main() {
	name := flag.String("model", "facebook/detr-resnet-50", "a `name` on Hugging Face, or a folder")
	threshold := flag.Float64("threshold", 0.5, "the `score` that an object must exceed")
	asJSON := flag.Bool("json", false, "print JSON, as transformers' pipeline gives it")
	cli.Parse("detect [flags] [IMAGE...]")
	if !(*threshold >= 0 && *threshold <= 1) {
		cli.Misuse("-threshold must be between 0 and 1")
	}
	model, err := vision.LoadDetector(*name)
	cli.Check(err)
	status := 0
	for path := range cli.Files() {
		objects, err := detect(model, *threshold, path)
		if err != nil {
			log.Print(err)
			status = 1
		} else if !*asJSON && flag.NArg() != 1 {
			log.Print(path, ":")
		}
		if *asJSON {
			cli.PrintJSON(objects)
			continue
		}
		for _, o := range objects {
			fmt.Printf("%s\t%.6f\t%d\t%d\t%d\t%d\n", o.Label, o.Score, o.Box.XMin, o.Box.YMin, o.Box.XMax, o.Box.YMax)
		}
	}
	os.Exit(status)
}
