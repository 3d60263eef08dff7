// Embed prints a vector for each text, as one JSON array a line.
package main

import (
	"context"
	"flag"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/text"
)

func main() {
	name := flag.String("model", "sentence-transformers/all-MiniLM-L6-v2", "a `name` on Hugging Face, or a folder")
	prompt := flag.String("prompt-name", "", "the `name` of one of the model's prompts, such as query, in place of its default")
	flag.Bool("json", true, "print JSON, as it does anyway")
	cli.Parse("embed [flags] [TEXT...]")
	model, err := text.Load(*name)
	cli.Check(err)
	for texts := range cli.Texts(256) {
		vectors, err := model.EmbedAs(context.Background(), *prompt, texts...)
		cli.Check(err)
		for _, vector := range vectors {
			cli.PrintJSON(vector)
		}
	}
}
