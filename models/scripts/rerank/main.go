// Rerank prints how well each text fits a query, as one score a line in the order given.
package main

import (
	"context"
	"flag"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/text"
)

func main() {
	name := flag.String("model", "cross-encoder/ms-marco-MiniLM-L6-v2", "a `name` on Hugging Face, or a folder")
	query := flag.String("query", "", "the `text` that the others are to fit")
	flag.Bool("json", true, "print JSON, as it does anyway")
	cli.Parse("rerank -query Q [flags] [TEXT...]")
	if *query == "" {
		cli.Misuse("give a -query")
	}
	model, err := text.Load(*name)
	cli.Check(err)
	for texts := range cli.Texts(256) {
		scores, err := model.Rerank(context.Background(), *query, texts...)
		cli.Check(err)
		for _, score := range scores {
			cli.PrintJSON(float32(score))
		}
	}
}
