package vision

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/models/convnext"
	"github.com/tinyrepl/tinyrepl/models/dinov2"
	"github.com/tinyrepl/tinyrepl/models/efficientnet"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/models/vit"
	"github.com/tinyrepl/tinyrepl/nn"
)

// A family is some architectures that one package reads.
type family struct {
	architectures []string
	read          func(*hub.Repo) (Backbone, error)
}

func reader[M Backbone](read func(*hub.Repo) (M, error)) func(*hub.Repo) (Backbone, error) {
	return func(r *hub.Repo) (Backbone, error) { return read(r) }
}

var families = []family{
	{loading.ResNets(), reader(resnet.Read)},
	{[]string{"vit"}, reader(vit.Read)},
	{[]string{"dinov2", "dinov2_with_registers"}, reader(dinov2.Read)},
	{[]string{"clip", "siglip"}, reader(clip.Read)},
	{convnext.Architectures(), reader(convnext.Read)},
	{efficientnet.Architectures(), reader(efficientnet.Read)},
}

// inTransformers has how the names of classes begin for each of its architectures: those of the network, and that of its usual image processor.
// Any other architecture is timm's.
var inTransformers = map[string]struct{ class, processor string }{
	"resnet": {"ResNet", "ConvNext"}, "vit": {"ViT", "ViT"}, "dinov2": {"Dinov2", "Bit"}, "dinov2_with_registers": {"Dinov2WithRegisters", "Bit"},
	"clip": {"CLIP", "CLIP"}, "siglip": {"Siglip", "Siglip"}, "convnext": {"ConvNext", "ConvNext"}, "convnextv2": {"ConvNextV2", "ConvNext"},
	"efficientnet": {"EfficientNet", "EfficientNet"}, "mobilenet_v2": {"MobileNetV2", "MobileNetV2"}, "detr": {"Detr", "Detr"},
}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], or is
// a file that [resnet.Load] takes. Unless such a file was saved with [Model.Notes], its images are
// prepared as torchvision prepares those of ImageNet for these weights.
// A model that has a thousand classes and names none gets the labels of ImageNet. One without a classifier has none.
//
// Preprocessing and labels come from processor_config.json or preprocessor_config.json and id2label for transformers, and from
// pretrained_cfg, at the training size, and label_names for timm. torchvision's transforms scale the shorter side to 256, or
// 232 for its V2 weights, which are known by their checksum, and crop 224. ImageNet's labels are WordNet's; see
// imagenet/LICENSE.
func Load(name string) (*Model, error) {
	m := &Model{Preprocessor: imageNet()}
	read := m.readRepo
	if info, err := vfs.Stat(name); err == nil && !info.IsDir() {
		read = m.readFile
	}
	err := read(name)
	if err != nil {
		return nil, err
	}
	if err := m.Preprocessor.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if m.Labels, err = labelsFor(name, classesOf(m.Network.(Backbone).GetClassifier()), m.Labels); err != nil {
		return nil, err
	}
	return m, nil
}

func classesOf(head *nn.Linear) int {
	if head == nil {
		return 0
	}
	return head.Weight.Dim(0)
}

// readRepo reads a model of transformers or timm.
func (m *Model) readRepo(name string) error {
	r, err := hub.Open(name)
	if err != nil {
		return err
	}
	var known []string
	for _, f := range families {
		known = append(known, f.architectures...)
	}
	architecture, config, err := keys.Config(r, known...)
	if err != nil {
		if _, other := r.Architecture("detr"); other == nil {
			return fmt.Errorf("%s finds objects, so it needs LoadDetector or the script detect", r)
		}
		return err
	}
	if _, is := inTransformers[architecture]; is {
		var task taskFile
		task, m.Preprocessor, err = readTransformers(r, architecture, config)
		m.Labels, m.Problem = task.Labels, task.Problem
	} else {
		err = m.readTimm(config)
	}
	if err != nil {
		return err
	}
	m.origin = newOrigin(r, architecture, m.Preprocessor)
	f := families[slices.IndexFunc(families, func(f family) bool { return slices.Contains(f.architectures, architecture) })]
	if m.Network, err = f.read(r); err != nil {
		return err
	}
	if network, is := m.Network.(*clip.Model); is && network.Text != nil {
		m.readTokenizer(r)
	}
	return nil
}
