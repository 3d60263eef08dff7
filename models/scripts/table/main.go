// Table trains a network to tell one column of a CSV, JSON Lines or Parquet file from the others.
//
// That column holds classes (-label) or a quantity (-target). The score at the end is that of cross-validation.
// With -predict it trains nothing, and prints the checkpoint's answer for each row of another file.
// A file named - is standard input, which is also read if no file is named.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"regexp"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/table"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	path     = flag.String("data", "", "the CSV, JSON Lines or Parquet `file`, or a folder or a pattern of the last two")
	label    = flag.String("label", "", "the `column` of classes to predict")
	target   = flag.String("target", "", "the `column` of a quantity to predict, in place of -label")
	features = flag.String("features", "", "the `columns` to learn from, with commas between; by default all the others but identifiers and free text.\nNAME= takes a column as categories, whatever it holds")
	classes  = flag.String("classes", "", "the `names` of all the classes, with commas between; by default those that -label holds")
	columns  = flag.String("columns", "", "the `names` of all the columns of a file without a header, with commas between")
	decimal  = flag.String("decimal", "", "the decimal `mark`, . or , of a file whose numbers leave it open")
	unseen   = flag.String("predict", "", "a `file` of rows to give an answer for, or - for standard input")
	chances  = flag.Bool("probabilities", false, "with -predict, print every class and its probability, the likeliest first")
	asJSON   = flag.Bool("json", false, "print the score, or each row's classes with their probabilities, as a line of JSON")
	epochs   = flag.Int("epochs", 0, "passes over the rows; by default 25, and more over few")
	batch    = flag.Int("batch", 0, "rows in a step; by default from 32 to 256, as there are more")
	lr       = flag.Float64("lr", 1e-2, "the peak learning rate")
	seed     = flag.Uint64("seed", 1, "the seed of the weights and the shuffling")
	run      = train.NewRun("table")
)

func main() {
	cli.Parse("table -data FILE -label|-target COLUMN [flags], and then table -predict FILE")
	learns := *path+*label+*target+*features+*classes != ""
	switch {
	case flag.NArg() > 0 || learns && *unseen != "" || !learns && *unseen == "" && !cli.Piped():
		cli.Misuse("give either -data to learn from, or -predict")
	case !learns:
		predict()
	case (*label == "") == (*target == ""):
		cli.Misuse("name one column to predict, with -label or -target")
	case *classes != "" && *label == "":
		cli.Misuse("-classes needs -label")
	case *epochs < 0 || *batch < 0 || !(*lr > 0):
		cli.Misuse("-epochs, -batch and -lr must be positive")
	default:
		learn()
	}
}

func list(names string, otherwise []string) []string {
	if names == "" {
		return otherwise
	}
	return regexp.MustCompile(`\s*,\s*`).Split(names, -1)
}

// read calls a reader with a file and the options that the flags give, and tells what it has left out.
func read(name string, reader func(file string, opts []datasets.Option) (leftOut []string, err error)) {
	var opts []datasets.Option
	cli.Check(tensor.Try(func() {
		if *columns != "" {
			opts = append(opts, datasets.Columns(list(*columns, nil)...))
		}
	}))
	if *decimal == "." || *decimal == "," {
		opts = append(opts, datasets.Decimal(rune((*decimal)[0])))
	} else if *decimal != "" {
		log.Fatalf("-decimal takes . or , and not %q", *decimal)
	}
	var leftOut []string
	err := cli.WithFile(name, func(file string) (err error) {
		leftOut, err = reader(file, opts)
		return err
	})
	var fault *datasets.TableError
	if errors.As(err, &fault) {
		log.Fatalf("%s -%s", strings.TrimSuffix(err.Error(), " the option "+fault.Option), strings.ToLower(fault.Option))
	}
	cli.Check(err)
	for _, part := range leftOut {
		tell("left out %s", part)
	}
}

func tell(format string, args ...any) {
	if run.Leads() {
		log.Printf(format, args...)
	}
}

func learn() {
	var saved table.Names
	if run.Resume { // which goes on with the inputs and outputs that it had
		if model, err := table.Load(run.Path); err == nil { // the run reports a checkpoint that cannot be read
			saved = model.Names
		}
	}
	wanted := table.Columns{Label: *label, Target: *target, Features: list(*features, saved.Features)}
	if *label != "" {
		wanted.Classes = list(*classes, saved.Classes)
	}
	var data *table.Data
	read(*path, func(file string, opts []datasets.Option) (leftOut []string, err error) {
		if data, err = table.ReadData(file, wanted, opts...); err != nil {
			return nil, err
		}
		return data.LeftOut, nil
	})
	if *features == "" && len(saved.Features) == len(data.Features) { // as the checkpoint spells them
		data.Features = saved.Features
	}
	tell("%d rows; the features are %q", data.Len(), data.Features)
	if *label != "" {
		tell("the classes are %q", data.Classes)
	}

	tensor.Seed(*seed)
	run.MayChange("json", "probabilities", "batch") // the run notes the batch's true size
	_, score, err := table.Fit(run, data, table.Settings{Epochs: *epochs, Batch: *batch, LR: *lr})
	if cli.Check(err); !run.Leads() {
		return
	}
	name, value, text := "accuracy", score.Accuracy, fmt.Sprintf("test accuracy: %.2f%%", 100*score.Accuracy)
	if *target != "" {
		name, value = "mean_absolute_error", score.MeanAbsoluteError
		text = fmt.Sprintf("test mean absolute error: %.6g, where always guessing the mean gives %.6g", value, score.ErrorOfMean)
	}
	if *asJSON {
		cli.PrintJSON(map[string]float64{name: value})
	} else {
		fmt.Println(text)
	}
	cli.Check(run.Log("test/"+name, value))
}

func predict() {
	model, err := table.Load(run.Path)
	cli.Check(err)
	var rows [][]table.Prediction
	read(*unseen, func(file string, opts []datasets.Option) (leftOut []string, err error) {
		rows, leftOut, err = model.PredictFile(context.Background(), file, opts...)
		return leftOut, err
	})
	for _, row := range rows {
		switch {
		case *asJSON:
			cli.PrintJSON(row)
		case model.Target != "":
			fmt.Printf("%.7g\n", row[0].Score)
		case *chances:
			var cells []string
			for _, class := range row {
				cells = append(cells, fmt.Sprintf("%s\t%.6f", class.Label, class.Score))
			}
			fmt.Println(strings.Join(cells, "\t"))
		default:
			fmt.Println(row[0].Label)
		}
	}
}
