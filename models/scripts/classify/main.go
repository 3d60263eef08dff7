// Classify names what images show. With -classes it chooses among those, by a model of images and text.
//
// For each image it prints the likeliest classes, a line each: index, probability and label.
// With -json it prints a line for each image, which is null if that cannot be read.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/vision"
)

func main() {
	name := flag.String("model", "", "a `name` on Hugging Face, a folder or a torchvision file (default timm/resnet18.a1_in1k, or with -classes google/siglip-base-patch16-224)")
	top := flag.Int("top", 0, "classes to print for each image (default 5, or all of -classes)")
	among := flag.String("classes", "", "the `classes` to choose among, with commas between them")
	template := flag.String("template", vision.Template, "the `sentence` that describes an image of one of -classes")
	asJSON := flag.Bool("json", false, "print JSON, as transformers' pipeline gives it")
	cli.Parse("classify [flags] [IMAGE...]")
	var classes []string
	usualName, usualTop := "timm/resnet18.a1_in1k", 5
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if given["classes"] {
		for _, class := range strings.Split(*among, ",") {
			classes = append(classes, strings.TrimSpace(class))
		}
		usualName, usualTop = "google/siglip-base-patch16-224", len(classes)
	}
	if !given["model"] {
		*name = usualName
	}
	if !given["top"] {
		*top = usualTop
	}
	switch {
	case *top < 1:
		cli.Misuse("-top must be at least 1")
	case slices.Contains(classes, ""):
		cli.Misuse("one of -classes is empty")
	case given["template"] && classes == nil:
		cli.Misuse("-template needs -classes")
	}

	ctx := context.Background()
	model, err := vision.Load(*name)
	cli.Check(err)
	classify := model.ClassifyImages
	if classes != nil {
		zeroShot, err := model.ZeroShot(ctx, *template, classes...)
		cli.Check(err)
		classify = zeroShot.ClassifyImages
	}
	_, err = classify(ctx, *top) // a model that cannot classify says so once
	cli.Check(err)
	status := 0
	for path := range cli.Files() {
		best := [][]vision.Class{nil}
		image, err := datasets.ImageFile(path)
		if err == nil {
			if best, err = classify(ctx, *top, image); err != nil {
				best, err = [][]vision.Class{nil}, fmt.Errorf("%s: %w", path, err)
			}
		}
		if err != nil {
			log.Print(err)
			status = 1
		} else if !*asJSON && flag.NArg() != 1 {
			log.Print(path, ":")
		}
		if *asJSON {
			cli.PrintJSON(best[0])
			continue
		}
		for _, c := range best[0] {
			fmt.Printf("%d\t%.6f\t%s\n", c.Index, c.Score, c.Label)
		}
	}
	os.Exit(status)
}
