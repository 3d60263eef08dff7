// Finetune teaches a pretrained image model the classes of a folder of images.
//
// The folder has a subfolder for each class, and a share of its images is held out. Or it has the
// subfolders train and val, each like that. The result is a folder that the script classify loads, and transformers or timm.
// It trains with random crops and flips.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var (
	name    = flag.String("model", "timm/resnet18.a1_in1k", "an image model: its `name` on Hugging Face, a folder, or a file of torchvision's ResNet")
	dir     = flag.String("data", "", "the `folder` of images: CLASS/IMAGE, or train/CLASS/IMAGE and val/CLASS/IMAGE")
	holdout = flag.Float64("holdout", 0.2, "the `share` of the images to test on, if there is no folder val")
	size    = flag.Int("size", 0, "the side of an image in `pixels`, as the network sees it; by default 224 for one with batch norms, and otherwise its own")
	freeze  = flag.Bool("freeze", false, "train only the last layer")
	epochs  = flag.Int("epochs", 0, "passes over the training set; by default 5, or as many as make 80 steps")
	batch   = flag.Int("batch", 0, "images in a step; by default from 12 to 32, as there are more")
	lr      = flag.Float64("lr", 0, "the peak learning rate. By default it is 1e-3 for a network with batch norms, whose last layer gets ten times the rate,\nand 2e-5 for any other, whose last layer gets a hundred times")
	seed    = flag.Uint64("seed", 1, "the seed of the last layer, the shuffling, the crops and the flips")
	asJSON  = flag.Bool("json", false, "print the accuracy as a line of JSON")
	run     = train.NewRun("finetune")
)

// subfolder returns the first of the names that is a folder in dir, or "".
func subfolder(dir string, names ...string) string {
	entries, _ := os.ReadDir(dir) // ImageFolder reports the error
	for _, name := range names {
		for _, entry := range entries {
			if strings.EqualFold(entry.Name(), name) && !entry.Type().IsRegular() {
				return filepath.Join(dir, entry.Name())
			}
		}
	}
	return ""
}

// load lists the images, which are read as size×size.
func load(dir string, size int, holdout float64) (*datasets.Images, error) {
	trainDir, heldDir := subfolder(dir, "train", "training"), subfolder(dir, "val", "valid", "validation", "test", "testing")
	if trainDir == "" || heldDir == "" { // a lone "train" is a class, as beside "bus"
		trainDir, heldDir = dir, ""
	}
	folder, err := datasets.ImageFolder(trainDir, datasets.Size(size))
	if err != nil {
		return nil, err
	}
	if len(folder.Classes) < 2 {
		return nil, fmt.Errorf("%s has only the class %q; it needs a subfolder for each of two or more", trainDir, folder.Classes[0])
	}
	data := &datasets.Images{Train: folder.Split, Classes: folder.Classes}
	if heldDir == "" {
		data.Train, data.Test = folder.Holdout(holdout, 1)
		return data, nil
	}
	if folder, err = datasets.ImageFolder(heldDir, datasets.Size(size), datasets.Classes(data.Classes...)); err != nil {
		return nil, err
	}
	data.Test = folder.Split
	return data, nil
}

func main() {
	run.AddOut("the model")
	run.MayChange("json")
	cli.Parse("finetune -data FOLDER [flags]")
	if *dir == "" || flag.NArg() > 0 {
		cli.Misuse("name the folder of images with -data")
	}
	if *size < 0 || *epochs < 0 || *batch < 0 || *batch == 1 || !(*lr >= 0) || !(*holdout > 0 && *holdout < 1) {
		cli.Misuse("-size, -epochs and -lr must be positive, -batch at least 2, and -holdout between 0 and 1")
	}
	run.Inherit("size", "batch", "lr")
	cli.Check(tensor.Try(finetune))
}

// hasBatchNorm reports whether a network is of the kind that takes images of any size, and bears a high learning rate.
func hasBatchNorm(network nn.Layer) bool {
	return slices.ContainsFunc(state.Of(network).Names(), func(name string) bool { return strings.HasSuffix(name, ".running_mean") })
}

func finetune() {
	_, err := os.Stat(*dir) // before a download
	cli.Check(err)
	model, err := vision.Load(*name)
	cli.Check(err)
	p := &model.Preprocessor
	usualSize, usualLR, headScale := cmp.Or(p.Crop, p.Height, p.Shortest, 224), 2e-5, 100.0
	if hasBatchNorm(model.Network) {
		usualSize, usualLR, headScale = 224, 1e-3, 10
	}
	*size, *lr = cmp.Or(*size, usualSize), cmp.Or(*lr, usualLR)

	roomy := *size * 8 / 7 // to crop from
	data, err := load(*dir, roomy, *holdout)
	cli.Check(err)
	count := data.Train.Len()
	if count < 2 || data.Test.Len() == 0 {
		log.Fatalf("%d images to train on and %d to test on are too few", count, data.Test.Len())
	}
	const leastSteps = 80
	*batch = min(cmp.Or(*batch, min(max(count/16, 12), 32)), count)
	*epochs = cmp.Or(*epochs, max(5, (leastSteps-1)/(count/(*batch))+1))
	if run.Leads() {
		log.Printf("%d classes, %d images to train on and %d held out", len(data.Classes), count, data.Test.Len())
	}

	network := nn.Sequential{vision.Preprocessor{Scale: p.Scale, Mean: p.Mean, Std: p.Std}, model.Network}
	p.Shortest, p.Longest, p.Height, p.Width, p.Crop, p.Filter, p.Pillow = roomy, 0, 0, 0, *size, "bilinear", true
	model.Labels, model.Problem = data.Classes, ""
	run.Notes = model.Notes()
	run.NoteFlags("model")
	run.NoteWeights(model.Network)

	tensor.Seed(*seed)
	head := model.NewHead(data.Classes...)
	nn.Cast(model.Network, tensor.Float32)
	if !*freeze {
		nn.Unfreeze(model.Network)
		nn.Train(model.Network)
	}
	opt := optim.NewAdamW(nn.Parameters(model.Network), *lr, optim.Group(nn.Parameters(head), optim.LRScale(headScale)))
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return network.Forward(x).CrossEntropy(y) }
	run.Model = model.Network
	cli.Check(run.FitEpochs(opt, data.Train, *batch, *epochs, loss, datasets.RandomCrop(*size, 0), datasets.RandomFlip()))
	if !run.Leads() {
		return
	}
	cli.Check(run.SaveResult(model.Save))
	accuracy := train.Accuracy(network, data.Test.Batches(*batch, datasets.CenterCrop(*size)))
	if *asJSON {
		cli.PrintJSON(map[string]float64{"accuracy": accuracy})
	} else {
		fmt.Printf("test accuracy: %.2f%%\n", 100*accuracy)
	}
	cli.Check(run.Log("test/accuracy", accuracy))
}
