// Transcribe prints what is said in WAV, FLAC and MP3 files, with a pretrained Whisper or wav2vec2.
//
// The files are the arguments, or else the lines of standard input. A file may have any length, sampling rate and number
// of channels. Each gives one line, or with -timestamps or -words a line for each segment or word.
package main

import (
	"context"
	"flag"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/speech"
)

func main() {
	name := flag.String("model", "openai/whisper-tiny", "a `name` on Hugging Face, or a folder")
	language := flag.String("language", "", "for Whisper, the `language` that is spoken, such as de or german; without it the model or its files tell")
	translate := flag.Bool("translate", false, "for Whisper, print English, whatever is spoken; without the flag the model's files tell")
	beams := flag.Int("beams", 0, "for Whisper, how many texts to follow at once; 1 is the fastest (default 5, or what the model's files say)")
	timestamps := flag.Bool("timestamps", false, "print a line for each segment, or each word of a CTC model: its start and end in seconds, and its text")
	words := flag.Bool("words", false, "as -timestamps, for each word")
	asJSON := flag.Bool("json", false, "print a line of JSON for each file, as transformers' pipeline returns it")
	cli.Parse("transcribe [flags] [FILE...]")

	opts := []speech.Option{speech.Language(*language)}
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "translate" && *translate {
			opts = append(opts, speech.Translate())
		} else if given.Name == "translate" {
			opts = append(opts, speech.Untranslated())
		}
	})
	if *beams != 0 {
		opts = append(opts, speech.Beams(*beams))
	}
	if *words {
		opts = append(opts, speech.Words())
	} else if *timestamps {
		opts = append(opts, speech.Timestamps())
	}
	timed, begun := *timestamps || *words, false
	if !*asJSON {
		opts = append(opts, speech.Stream(func(part speech.Transcript) {
			for _, c := range part.Chunks {
				fmt.Printf("%.2f\t%.2f\t%s\n", c.Timestamp[0], c.Timestamp[1], strings.TrimSpace(c.Text))
			}
			if !begun {
				part.Text, begun = strings.TrimLeft(part.Text, " "), true
			}
			if !timed {
				fmt.Print(part.Text)
			}
		}))
	}

	model, err := speech.Load(*name)
	cli.Check(err)
	for path := range cli.Files() {
		begun = false
		transcript, err := model.Transcribe(context.Background(), path, opts...)
		cli.Check(err)
		if *asJSON {
			cli.PrintJSON(transcript)
		} else if !timed {
			fmt.Println()
		}
	}
}
