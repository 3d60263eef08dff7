// Diffuse draws a picture with a pretrained diffusion model.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/diffusion"
	"github.com/tinyrepl/tinyrepl/show"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name      = flag.String("model", "google/ddpm-cifar10-32", "a `name` on Hugging Face, or a folder")
	out       = flag.String("out", "", "the PNG `file` to write")
	steps     = flag.Int("steps", 0, "how often the network runs; by default at every timestep for DDPM, and 50 times for DDIM")
	scheduler = flag.String("scheduler", "", "ddpm or ddim, in place of the model's own")
	eta       = flag.Float64("eta", 0, "how much noise each step of DDIM adds, from 0 to 1")
	count     = flag.Int("count", 1, "how many images to draw, in a grid")
	class     = flag.Int("class", -1, "what to draw, for a model with classes")
	seed      = flag.Uint64("seed", 0, "the seed of the noise; with 0 each run has its own")
	asJSON    = flag.Bool("json", false, "print the file's name, as JSON")
)

func main() {
	cli.Parse("diffuse [flags] -out FILE.png")
	switch {
	case flag.NArg() > 0:
		cli.Misuse(fmt.Sprintf("unexpected %q; the model takes no text, and the file goes after -out", flag.Arg(0)))
	case !strings.EqualFold(filepath.Ext(*out), ".png"):
		cli.Misuse("-out must name a file that ends in .png")
	case *scheduler != "" && *scheduler != "ddpm" && *scheduler != "ddim":
		cli.Misuse("-scheduler must be ddpm or ddim")
	}
	cli.Check(os.MkdirAll(filepath.Dir(*out), 0o777))
	cli.Check(tensor.Try(diffuse))
}

func diffuse() {
	model, err := diffusion.Load(*name)
	cli.Check(err)
	if *scheduler != "" {
		model.Scheduler.Method = strings.ToUpper(*scheduler) + "Scheduler"
	}
	if model.Scheduler.Eta = *eta; *eta != 0 && model.Scheduler.Method != "DDIMScheduler" {
		cli.Misuse("-eta needs -scheduler ddim")
	}
	var bar *show.Bar
	opts := []diffusion.Option{diffusion.Progress(func(done, steps int) {
		if done == 1 {
			bar = show.NewBar("denoising", steps)
		}
		if bar.Add(1); done == steps {
			bar.Done()
		}
	})}
	if *steps != 0 {
		opts = append(opts, diffusion.Steps(*steps))
	}
	if *class != -1 && *count > 0 {
		opts = append(opts, diffusion.Labels(tensor.New(*class).Expand(*count)))
	}
	if *seed != 0 {
		tensor.Seed(*seed)
	}
	images, err := model.Sample(context.Background(), *count, opts...)
	cli.Check(err)
	var file bytes.Buffer
	cli.Check(png.Encode(&file, diffusion.Picture(images)))
	cli.Check(os.WriteFile(*out, file.Bytes(), 0o666))
	if *asJSON {
		cli.PrintJSON(map[string][]string{"images": {*out}})
	}
}
