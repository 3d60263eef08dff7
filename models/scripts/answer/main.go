// Answer prints the part of each text that answers a question.
package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/text"
)

func main() {
	name := flag.String("model", "distilbert/distilbert-base-cased-distilled-squad", "a `name` on Hugging Face, or a folder")
	question := flag.String("question", "", "the `question` to answer")
	asJSON := flag.Bool("json", false, "print each answer with its score and place, as a line of JSON")
	cli.Parse("answer -question Q [flags] [TEXT...]")
	if *question == "" {
		cli.Misuse("give a -question")
	}
	model, err := text.Load(*name)
	cli.Check(err)
	for passages := range cli.Texts(64) {
		answers, err := model.Answer(context.Background(), *question, passages...)
		cli.Check(err)
		for _, answer := range answers {
			if *asJSON {
				cli.PrintJSON(answer)
			} else {
				fmt.Println(strings.Join(strings.Fields(answer.Text), " "))
			}
		}
	}
}
