// Package vision classifies images with a pretrained ResNet or ViT.
//
//	model, err := vision.Load("timm/resnet18.a1_in1k")
//	best, err := model.Classify("cat.jpg", 5)
package vision

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/models/vit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a network with what must come before and after it. Several goroutines may classify with one at once.
type Model struct {
	Preprocessor Preprocessor
	Network      nn.Layer `state:""` // from Load, a *resnet.Model or a *vit.Model
	Labels       []string // of each class

	// Problem is transformers' problem_type. With "multi_label_classification", or if there is one class, each
	// has a probability of its own. With "regression" a logit stands for that. Otherwise they add up to 1.
	Problem string

	forward frozen.Func[func(*tensor.Tensor) *tensor.Tensor]
}

// A Prediction is a class, and how likely it is.
type Prediction struct {
	Class       int
	Probability float64
	Label       string
}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], or is
// a file that [resnet.Load] takes. Unless such a file was saved with [Model.Notes], its images are
// prepared as torchvision prepares those of ImageNet for these weights.
// A model that has a thousand classes and names none gets the labels of ImageNet.
//
// Preprocessing and labels come from processor_config.json or preprocessor_config.json and id2label for transformers, and from
// pretrained_cfg, at the training size, and label_names for timm. torchvision's transforms scale the shorter side to 256, or
// 232 for its V2 weights, which are known by their checksum, and crop 224. ImageNet's labels are WordNet's; see
// imagenet/LICENSE.
func Load(name string) (*Model, error) {
	m := &Model{Preprocessor: imageNet()}
	read := m.readRepo
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		read = m.readFile
	}
	if err := read(name); err != nil {
		return nil, err
	}
	if err := m.Preprocessor.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var classes int
	switch network := m.Network.(type) {
	case *resnet.Model:
		classes = network.Config.Classes
	case *vit.Model:
		classes = network.Config.Classes
	}
	if m.Labels == nil {
		m.Labels = usualLabels(classes)
	}
	if len(m.Labels) != classes {
		return nil, fmt.Errorf("%s has %d classes, but %d labels", name, classes, len(m.Labels))
	}
	return m, nil
}

// readRepo reads a model of transformers or timm.
func (m *Model) readRepo(name string) error {
	r, err := hub.Open(name)
	if err != nil {
		return err
	}
	architecture, config, err := keys.Config(r, append(loading.ResNets(), "vit")...)
	if err != nil {
		return err
	}
	switch architecture {
	case "vit":
		err = m.readTransformers(r, config, "ViTImageProcessor")
	case "resnet":
		err = m.readTransformers(r, config, "ConvNextImageProcessor")
	default:
		err = m.readTimm(config)
	}
	if err != nil {
		return err
	}
	if architecture == "vit" {
		m.Network, err = vit.Read(r)
	} else {
		m.Network, err = resnet.Read(r)
	}
	return err
}

// labels are a list, or an object whose keys are the classes.
type labels []string

func (l *labels) UnmarshalJSON(text []byte) error {
	var byClass map[int]string
	if json.Unmarshal(text, &byClass) != nil {
		return json.Unmarshal(text, (*[]string)(l))
	}
	if len(byClass) > 0 {
		*l = nil
	}
	for class := range len(byClass) {
		*l = append(*l, cmp.Or(byClass[class], strconv.Itoa(class)))
	}
	return nil
}

//go:embed imagenet/labels.txt
var imageNetLabels string

func usualLabels(classes int) []string {
	labels := strings.FieldsFunc(imageNetLabels, func(r rune) bool { return r == '\n' || r == '\r' })
	if classes != len(labels) {
		labels = nil
		for class := range classes {
			labels = append(labels, strconv.Itoa(class))
		}
	}
	return labels
}

// Notes returns the notes with which a state.Checkpoint of a ResNet becomes a file that Load takes.
func (m *Model) Notes() map[string]string {
	parts, notes := m.noted(), map[string]string{}
	if network, ok := m.Network.(*resnet.Model); ok {
		parts["resnet"] = network.Config
	}
	if m.Problem == "" {
		delete(parts, "problem")
	}
	for key, part := range parts {
		text, _ := json.Marshal(part) // these are plain numbers and strings
		notes[key] = string(text)
	}
	return notes
}

func (m *Model) noted() map[string]any {
	return map[string]any{"labels": &m.Labels, "preprocessor": &m.Preprocessor, "problem": &m.Problem}
}

// readFile reads a ResNet, and any notes that were saved with it.
func (m *Model) readFile(path string) error {
	f, err := state.Open(path)
	if err != nil {
		return err
	}
	for key, part := range m.noted() {
		if note, ok := f.Metadata["notes."+key].(string); ok {
			if err := json.Unmarshal([]byte(note), part); err != nil {
				return fmt.Errorf("%s: the note %q is damaged: %w", path, key, err)
			}
		}
	}
	if f.Metadata["notes.preprocessor"] == nil {
		if m.Preprocessor, err = torchvision(path); err != nil {
			return err
		}
	}
	m.Network, err = resnet.Load(path)
	return err
}

// Forward maps Uint8 images of any size, (batch, channels, height, width), to logits, (batch, classes).
func (m *Model) Forward(images *tensor.Tensor) *tensor.Tensor {
	return m.Network.Forward(m.Preprocessor.Forward(images))
}

// Classify returns the k likeliest classes of an image file, best first, or all if there are fewer.
// It reads what datasets.ImageFile does.
// The probabilities add up to 1, except that, as in transformers' pipeline, a multi-label model or one with a single class
// gives a sigmoid for each, and a regression gives its outputs as they are.
func (m *Model) Classify(path string, k int) ([]Prediction, error) {
	image, err := datasets.ImageFile(path)
	if err != nil {
		return nil, err
	}
	best, err := m.ClassifyImage(image, k)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return best, nil
}

// ClassifyImage is [Model.Classify] for a Uint8 image, (channels, height, width).
func (m *Model) ClassifyImage(image *tensor.Tensor, k int) (best []Prediction, err error) {
	err = tensor.Try(func() {
		logits := m.infer(m.Preprocessor.Forward(image.Unsqueeze(0)))
		if logits.Size() != len(m.Labels) {
			panic(tensor.Errorf("Classify", "the network gives %d logits, but there are %d labels", logits.Size(), len(m.Labels)))
		}
		top, classes := m.scores(logits).TopK(min(k, len(m.Labels)), -1)
		tensor.Realize(top, classes)
		probabilities := top.Float64s()
		for i, class := range classes.Ints() {
			best = append(best, Prediction{class, probabilities[i], m.Labels[class]})
		}
	})
	return best, err
}

// infer is the Forward of the network, with its weights packed once if all its layers are the zoo's.
func (m *Model) infer(x *tensor.Tensor) *tensor.Tensor {
	network := m.Network
	if !isOfZoo(network) {
		return network.Forward(x)
	}
	return m.forward.Of(network, func(x *tensor.Tensor) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = network.Forward(x) })
		return logits
	})(x.Realize())
}

func isOfZoo(network nn.Layer) bool {
	if n, is := network.(*resnet.Model); is {
		return !slices.ContainsFunc(slices.Concat(n.Layer1, n.Layer2, n.Layer3, n.Layer4), func(block nn.Layer) bool {
			t := reflect.TypeOf(block)
			return t == nil || t.Kind() != reflect.Pointer || t.Elem().PkgPath() != reflect.TypeFor[resnet.Model]().PkgPath()
		})
	}
	_, is := network.(*vit.Model)
	return is
}

func (m *Model) scores(logits *tensor.Tensor) *tensor.Tensor {
	switch {
	case m.Problem == "regression":
		return logits
	case m.Problem == "multi_label_classification", len(m.Labels) == 1:
		return logits.Sigmoid()
	}
	return logits.Softmax(-1)
}
