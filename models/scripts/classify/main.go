// Classify names what images show, with a pretrained ResNet or ViT.
//
// For each image it prints the five likeliest classes, a line each: index, probability and label.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/vision"
)

func main() {
	log.SetFlags(0)
	name := flag.String("model", "timm/resnet18.a1_in1k", "a `name` on Hugging Face, a folder, a torchvision file or a checkpoint of finetune")
	top := flag.Int("top", 5, "classes to print for each image")
	flag.Usage = func() {
		log.Print("usage: classify [flags] IMAGE...")
		flag.PrintDefaults()
	}
	flag.Parse()
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") } // after a file, it would be taken for one
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), isFlag) || *top < 1 {
		flag.Usage()
		os.Exit(2)
	}

	model, err := vision.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	status := 0
	for _, path := range flag.Args() {
		best, err := model.Classify(path, *top)
		if err != nil {
			log.Print(err)
			status = 1
			continue
		}
		if flag.NArg() > 1 {
			log.Print(path, ":")
		}
		for _, p := range best {
			fmt.Printf("%d\t%.6f\t%s\n", p.Class, p.Probability, p.Label)
		}
	}
	os.Exit(status)
}
