// Package rename translates the names of a ResNet's weights between torchvision, whose names timm has too, and transformers.
// Those of transformers lack the prefix "resnet.". Any other name stays as it is.
package rename

import (
	"fmt"
	"regexp"
	"strings"
)

// toTorchvision and toTransformers pair the names of layers, in which # stands for the number of a block.
var toTorchvision, toTransformers = pairs()

func pairs() (toTorchvision, toTransformers map[string]string) {
	toTorchvision, toTransformers = map[string]string{}, map[string]string{}
	pair := func(torchvision, transformers string) {
		toTorchvision[transformers], toTransformers[torchvision] = torchvision, transformers
	}
	pair("conv1", "embedder.embedder.convolution")
	pair("bn1", "embedder.embedder.normalization")
	pair("fc", "classifier.1")
	for stage := range 4 {
		block, layer := fmt.Sprintf("layer%d.#.", stage+1), fmt.Sprintf("encoder.stages.%d.layers.#.", stage)
		pair(block+"downsample.0", layer+"shortcut.convolution")
		pair(block+"downsample.1", layer+"shortcut.normalization")
		for i := range 3 {
			pair(fmt.Sprint(block, "conv", i+1), fmt.Sprint(layer, "layer.", i, ".convolution"))
			pair(fmt.Sprint(block, "bn", i+1), fmt.Sprint(layer, "layer.", i, ".normalization"))
		}
	}
	return toTorchvision, toTransformers
}

// ToTorchvision translates a name of transformers.
func ToTorchvision(name string) string { return translate(name, toTorchvision) }

// ToTransformers translates a name of torchvision.
func ToTransformers(name string) string { return translate(name, toTransformers) }

// parts are a name's stage and block, if it has them, the rest of its layer, and its tensor.
var parts = regexp.MustCompile(`^(?:(layer\d\.|encoder\.stages\.\d\.layers\.)(\d+))?(.*)(\.\w+)$`)

func translate(name string, layers map[string]string) string {
	part := parts.FindStringSubmatch(name)
	if part == nil {
		return name
	}
	layer := part[3]
	if part[1] != "" {
		layer = part[1] + "#" + layer
	}
	if layers[layer] == "" {
		return name
	}
	return strings.Replace(layers[layer], "#", part[2], 1) + part[4]
}
