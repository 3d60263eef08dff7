// Transcribe prints what is said in WAV files, with a pretrained Whisper.
//
// A file may have any length, sampling rate and number of channels. Each gives one line, or with
// -timestamps a line for each segment.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/whisper"
)

func main() {
	log.SetFlags(0)
	name := flag.String("model", "openai/whisper-tiny", "a `name` on Hugging Face, or a folder")
	language := flag.String("language", "", "the `language` that is spoken, such as de or german; without it the model or its files tell")
	translate := flag.Bool("translate", false, "print English, whatever is spoken; without the flag the model's files tell")
	timestamps := flag.Bool("timestamps", false, "print a line for each segment: its start and end in seconds, and its text")
	flag.Usage = func() {
		log.Print("usage: transcribe [flags] FILE.wav...")
		flag.PrintDefaults()
	}
	flag.Parse()
	isFlag := func(arg string) bool { return strings.HasPrefix(arg, "-") } // after a file, it would be taken for one
	if flag.NArg() == 0 || slices.ContainsFunc(flag.Args(), isFlag) {
		flag.Usage()
		os.Exit(2)
	}
	opts := []whisper.Option{whisper.Language(*language)}
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "translate" && *translate {
			opts = append(opts, whisper.Translate())
		} else if given.Name == "translate" {
			opts = append(opts, whisper.Untranslated())
		}
	})
	if *timestamps {
		opts = append(opts, whisper.Timestamps())
	}

	model, err := whisper.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range flag.Args() {
		samples, err := audio.Load(path, whisper.SampleRate)
		if err != nil {
			log.Fatal(err)
		}
		begun := false
		for segment, err := range model.Segments(samples, opts...) {
			switch {
			case err != nil:
				log.Fatal(err)
			case *timestamps:
				fmt.Printf("%.2f\t%.2f\t%s\n", segment.Start, segment.End, strings.TrimSpace(segment.Text))
			case begun:
				fmt.Print(segment.Text)
			default:
				fmt.Print(strings.TrimLeft(segment.Text, " "))
				begun = true
			}
		}
		if !*timestamps {
			fmt.Println()
		}
	}
}
