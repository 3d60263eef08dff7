// Finetune teaches a pretrained ResNet the classes of a folder of images.
//
// The folder has a subfolder for each class, and a share of its images is held out. Or it has the
// subfolders train and val, each like that. The checkpoint is a model for the script classify.
//
// It trains with random crops and flips. To prepare an image elsewhere, resize it to 8/7 of -size, rounded down, crop it to
// -size, and normalise it as the pretrained model does.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/models/train"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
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
	log.SetFlags(0)
	name := flag.String("model", "timm/resnet18.a1_in1k", "a ResNet: its `name` on Hugging Face, a folder or a torchvision file")
	dir := flag.String("data", "", "the `folder` of images: CLASS/IMAGE, or train/CLASS/IMAGE and val/CLASS/IMAGE")
	holdout := flag.Float64("holdout", 0.2, "the `share` of the images to test on, if there is no folder val")
	size := flag.Int("size", 224, "the side of an image in `pixels`, as the network sees it")
	freeze := flag.Bool("freeze", false, "train only the last layer")
	epochs := flag.Int("epochs", 5, "passes over the training set")
	batch := flag.Int("batch", 32, "images in a step")
	lr := flag.Float64("lr", 1e-3, "the peak learning rate; the last layer's is ten times that")
	seed := flag.Uint64("seed", 1, "the seed of the last layer, the shuffling, the crops and the flips")
	run := train.NewRun("finetune")
	flag.Parse()
	if *dir == "" || flag.NArg() > 0 {
		log.Fatal("usage: finetune -data FOLDER [flags]; see -h")
	}
	if *size < 1 || *epochs < 1 || *batch < 2 || !(*lr > 0) || !(*holdout > 0 && *holdout < 1) {
		log.Fatal("-size, -epochs and -lr must be positive, -batch at least 2, and -holdout between 0 and 1")
	}

	roomy := *size * 8 / 7 // to crop from
	data, err := load(*dir, roomy, *holdout)
	if err != nil {
		log.Fatal(err)
	}
	if data.Train.Len() < 2 || data.Test.Len() == 0 {
		log.Fatalf("%d images to train on and %d to test on are too few", data.Train.Len(), data.Test.Len())
	}
	*batch = min(*batch, data.Train.Len())
	if run.Leads() {
		log.Printf("%d classes, %d images to train on and %d held out", len(data.Classes), data.Train.Len(), data.Test.Len())
	}

	classifier, err := vision.Load(*name)
	if err != nil {
		log.Fatal(err)
	}
	model, ok := classifier.Network.(*resnet.Model)
	if !ok {
		log.Fatalf("%s is not a ResNet", *name)
	}
	p := classifier.Preprocessor
	normalize := vision.Preprocessor{Scale: p.Scale, Mean: p.Mean, Std: p.Std}
	p.Shortest, p.Height, p.Width, p.Crop, p.Filter, p.Pillow = roomy, 0, 0, *size, "bilinear", true
	classifier.Labels, classifier.Preprocessor, classifier.Problem = data.Classes, p, ""

	run.Notes = classifier.Notes()
	run.NoteFlags("model")
	run.NoteWeights(model)

	tensor.Seed(*seed)
	if !*freeze {
		nn.Unfreeze(model)
		nn.Train(model)
	}
	model.FC = nn.NewLinear(model.FC.Weight.Dim(1), len(data.Classes))
	network := nn.Sequential{normalize, model}
	opt := optim.NewAdamW(nn.Parameters(model), *lr, optim.Group(nn.Parameters(model.FC), optim.LRScale(10)))
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return network.Forward(x).CrossEntropy(y) }
	run.Model = model
	if err := run.FitEpochs(opt, data.Train, *batch, *epochs, loss, datasets.RandomCrop(*size, 0), datasets.RandomFlip()); err != nil {
		log.Fatal(err)
	}
	if run.Leads() {
		accuracy := train.Accuracy(network, data.Test.Batches(*batch, datasets.CenterCrop(*size)))
		fmt.Printf("test accuracy: %.2f%%\n", 100*accuracy)
		if err := run.Log("test/accuracy", accuracy); err != nil {
			log.Fatal(err)
		}
	}
}
