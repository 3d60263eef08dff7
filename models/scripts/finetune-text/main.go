// Finetune-text teaches a pretrained encoder the labels of the texts in a CSV, JSON Lines or Parquet file.
//
// A share of each class is held out, or another file is, and the figures at the end are on that.
// The result is a folder that the script label and transformers load.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name    = flag.String("model", "sentence-transformers/all-MiniLM-L6-v2", "an encoder such as BERT: its `name` on Hugging Face, or a folder")
	path    = flag.String("data", "", "the CSV, JSON Lines or Parquet `file`; by default standard input")
	test    = flag.String("test", "", "a `file` like that to test on, in place of -holdout")
	column  = flag.String("text", "text", "the `column` of texts")
	label   = flag.String("label", "label", "the `column` of their classes")
	classes = flag.String("classes", "", "the `names` of all the classes, with commas between; by default those that -label holds")
	columns = flag.String("columns", "", "the `names` of all the columns of a file without a header, with commas between")
	holdout = flag.Float64("holdout", 0.2, "the `share` of each class to test on")
	tokens  = flag.Int("tokens", 256, "the most tokens of a text to learn from")
	epochs  = flag.Int("epochs", 0, "passes over the training set; by default 3, or as many as make 100 steps")
	batch   = flag.Int("batch", 16, "texts in a step")
	lr      = flag.Float64("lr", 0, "the peak learning rate, and a tenth of the head's; by default 1e-4 for a small model, and less for a wider one")
	seed    = flag.Uint64("seed", 1, "the seed of the head, the shuffling and the dropout")
	asJSON  = flag.Bool("json", false, "print the figures as a line of JSON")
	run     = train.NewRun("finetune-text")
)

func main() {
	run.AddOut("the model")
	run.MayChange("json", "test")
	cli.Parse("finetune-text -data FILE [-text COLUMN] [-label COLUMN] [flags]")
	switch {
	case flag.NArg() > 0 || *path == "" && !cli.Piped():
		cli.Misuse("name the file to learn from with -data")
	case *tokens < 4 || *epochs < 0 || *batch < 1 || !(*lr >= 0) || !(*holdout > 0 && *holdout < 1):
		cli.Misuse("-epochs, -batch and -lr must be positive, -tokens at least 4, and -holdout between 0 and 1")
	}
	cli.Check(tensor.Try(finetune))
}

func list(names string) []string { return regexp.MustCompile(`\s*,\s*`).Split(names, -1) }

func tell(format string, args ...any) {
	if run.Leads() {
		log.Printf(format, args...)
	}
}

type samples struct {
	texts  []string
	labels []int
}

func (s *samples) add(text string, label int) {
	s.texts, s.labels = append(s.texts, text), append(s.labels, label)
}

// read returns the rows of a file that have a text, and their classes, which may be given.
func read(file string, classes []string) (samples, []string) {
	opts := []datasets.Option{datasets.Label(*label)}
	if classes != nil {
		opts = append(opts, datasets.Classes(classes...))
	}
	if *columns != "" {
		opts = append(opts, datasets.Columns(list(*columns)...))
	}
	var data *datasets.Texts
	err := cli.WithFile(file, func(path string) (err error) {
		data, err = datasets.ReadTexts(path, []string{*column}, opts...)
		return err
	})
	var fault *datasets.TableError
	if errors.As(err, &fault) && fault.Option == "Target" {
		log.Fatalf("%s, with -classes", fault.Problem)
	} else if err != nil {
		log.Fatal(strings.NewReplacer("the option Classes", "-classes", "the option Columns", "-columns, or else choose among them with -text and -label").Replace(err.Error()))
	}
	var rows samples
	for i, text := range data.Columns[0] {
		if text != "" {
			rows.add(text, data.Labels[i])
		}
	}
	if len(rows.texts) < len(data.Labels) {
		tell("left out %d of %d rows, which have no text", len(data.Labels)-len(rows.texts), len(data.Labels))
	}
	for _, part := range data.LeftOut {
		tell("left out %s", part)
	}
	return rows, data.Classes
}

// split holds out a share of each class, but never all of one. The copies of a text stay together, or the test would flatter.
func split(all samples) (rest, held samples) {
	counts, taken, isHeld := map[int]int{}, map[int]int{}, map[string]bool{}
	var firsts []int
	for i, text := range all.texts {
		if _, seen := isHeld[text]; !seen {
			isHeld[text], firsts = false, append(firsts, i)
			counts[all.labels[i]]++
		}
	}
	for _, place := range rand.New(rand.NewPCG(1, 0)).Perm(len(firsts)) {
		i := firsts[place]
		if class := all.labels[i]; taken[class] < min(int(math.Ceil(*holdout*float64(counts[class])-1e-9)), counts[class]-1) {
			isHeld[all.texts[i]] = true
			taken[class]++
		}
	}
	for i, text := range all.texts {
		if isHeld[text] {
			held.add(text, all.labels[i])
		} else {
			rest.add(text, all.labels[i])
		}
	}
	return rest, held
}

func finetune() {
	var listed []string
	if *classes != "" {
		listed = list(*classes)
	}
	rest, names := read(*path, listed)
	if len(names) < 2 || listed == nil && len(names) > max(10, len(rest.texts)/2) {
		log.Fatalf("the column %q has %d different values in %d rows; -label must name one with two or more classes that repeat", *label, len(names), len(rest.texts))
	}
	var held samples
	if *test == "" {
		rest, held = split(rest)
	} else {
		held, _ = read(*test, names)
	}
	if len(rest.texts) < 2 || len(held.texts) == 0 {
		log.Fatalf("%d texts to train on and %d to test on are too few", len(rest.texts), len(held.texts))
	}
	tell("%d texts to train on and %d held out; the classes are %q", len(rest.texts), len(held.texts), names)

	tensor.Seed(*seed)
	model, err := text.LoadWithHead(*name, encoder.Sequences, names...)
	cli.Check(err)
	learn(model, rest)
	if !run.Leads() {
		return
	}
	nn.Eval(model.Network)
	cli.Check(run.SaveResult(model.Save))
	answers, err := model.Classify(context.Background(), held.texts...)
	cli.Check(err)
	var guesses []int
	for _, answer := range answers {
		guesses = append(guesses, slices.Index(names, answer[0].Label))
	}
	report := train.NewReport(names, held.labels, guesses)
	if *asJSON {
		cli.PrintJSON(report)
	} else {
		fmt.Println(report)
	}
	cli.Check(run.Log("test/accuracy", report.Accuracy))
}

func learn(model *text.Model, data samples) {
	const leastSteps = 100
	network, count := model.Network, len(data.texts)
	*batch = min(*batch, count)
	if *epochs == 0 {
		*epochs = max(3, (leastSteps-1)/(count/(*batch))+1)
	}
	if *lr == 0 {
		*lr = 1e-4 * math.Pow(384/float64(max(network.Encoder.Info().Width, 384)), 1.5)
	}
	run.NoteFlags("model")
	run.NoteWeights(network.Encoder)
	run.NoteData(fmt.Sprintf("%q %v %q", data.texts, data.labels, model.Labels))
	run.Model = network

	nn.Cast(network, tensor.Float32)
	nn.Unfreeze(network)
	nn.Train(network)
	opt := optim.NewAdamW(nn.Parameters(network), *lr, optim.MaxGradNorm(1), optim.Group(nn.Parameters(network.Head.Output), optim.LRScale(10)))
	collate := func(rows *tensor.Tensor) any {
		var texts []string
		for _, row := range rows.Ints() {
			texts = append(texts, data.texts[row])
		}
		b, err := model.Batch(texts, nil)
		cli.Check(err)
		return b
	}
	loss := func(b any, y *tensor.Tensor) *tensor.Tensor { return network.Run(b.(encoder.Batch)).CrossEntropy(y) }
	whole := model.MaxTokens
	model.MaxTokens = min(*tokens, whole)
	cli.Check(run.FitCollated(opt, datasets.Split{X: tensor.Arange(count), Y: tensor.New(data.labels, count)}, *batch, *epochs, collate, loss))
	model.MaxTokens = whole
}
