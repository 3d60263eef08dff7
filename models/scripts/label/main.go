// Label prints the classes of each text, its entities or the words for its mask: whichever the model's head does.
package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/text"
)

var (
	name     = flag.String("model", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "a `name` on Hugging Face, or a folder")
	classes  = flag.String("classes", "", "`labels` of your own, with commas between them, for a model of entailment to choose among")
	template = flag.String("template", "This example is {}.", "the `sentence` that is tried for each of -classes")
	multi    = flag.Bool("multi", false, "give each of -classes a probability of its own")
	asJSON   = flag.Bool("json", false, "print a line of JSON for each text")
)

func main() {
	cli.Parse("label [flags] [TEXT...]")
	flag.Visit(func(f *flag.Flag) {
		if *classes == "" && (f.Name == "template" || f.Name == "multi") {
			cli.Misuse("-" + f.Name + " needs -classes")
		}
	})
	model, err := text.Load(*name)
	cli.Check(err)
	for texts := range cli.Texts(256) {
		switch {
		case *classes != "":
			choose(model, texts)
		case model.Task == encoder.Tokens:
			findEntities(model, texts)
		case model.Task == encoder.Masks:
			fill(model, texts)
		default:
			classify(model, texts)
		}
	}
}

func classify(model *text.Model, texts []string) {
	all, err := model.Classify(context.Background(), texts...)
	cli.Check(err)
	for _, classes := range all {
		var parts []string
		for _, c := range classes {
			parts = append(parts, fmt.Sprintf("%s %.4f", c.Label, c.Score))
		}
		show(classes, parts)
	}
}

func choose(model *text.Model, texts []string) {
	candidates := text.Candidates{Template: *template, MultiLabel: *multi}
	for _, label := range strings.Split(*classes, ",") {
		if label = strings.TrimSpace(label); label != "" {
			candidates.Labels = append(candidates.Labels, label)
		}
	}
	choices, err := model.ZeroShot(context.Background(), candidates, texts...)
	cli.Check(err)
	for _, c := range choices {
		var parts []string
		for i, label := range c.Labels {
			parts = append(parts, fmt.Sprintf("%s %.4f", label, c.Scores[i]))
		}
		show(c, parts)
	}
}

func findEntities(model *text.Model, texts []string) {
	all, err := model.Entities(context.Background(), texts...)
	cli.Check(err)
	for i, entities := range all {
		var parts []string
		for _, e := range entities {
			parts = append(parts, fmt.Sprintf("%q %s %.4f", texts[i][e.Start:e.End], e.Group, e.Score))
		}
		show(entities, parts)
	}
}

func fill(model *text.Model, texts []string) {
	for _, t := range texts {
		masks, err := model.Fill(context.Background(), t, 5)
		cli.Check(err)
		var parts []string
		for _, fillings := range masks {
			for _, f := range fillings {
				parts = append(parts, fmt.Sprintf("%q %.4f", f.Text, f.Score))
			}
		}
		if len(masks) == 1 {
			show(masks[0], parts)
		} else {
			show(masks, parts)
		}
	}
}

// show prints the line of one text.
func show(result any, parts []string) {
	if *asJSON {
		cli.PrintJSON(result)
	} else {
		fmt.Println(strings.Join(parts, "\t"))
	}
}
