package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// calls is enough for a jitted function to find which weights stay the same, and to run on packed copies of them.
const calls = 4

// list writes the listing of a case. Its first paragraph names what each call launches, and each of the others is a kernel.
func list(to io.Writer, name string) error {
	model, target, _ := strings.Cut(name, ".")
	device := &recorder{target: targets[target]}
	accel.Register("recorder", func(int) (accel.Device, error) { return device, nil })
	if err := tensor.SetDefaultDevice("recorder"); err != nil {
		return err
	}
	step := models[model]()

	var launches, kernels []string
	labels, namesakes := map[ir.Hash]string{}, map[string]int{}
	label := func(k *ir.Kernel) string {
		if k == nil {
			return "copy"
		}
		if labels[k.Hash()] == "" {
			namesakes[k.Name]++
			labels[k.Hash()] = fmt.Sprint(k.Name, "#", namesakes[k.Name])
			kernels = append(kernels, fmt.Sprintf("%s\nwork %v\n%s", labels[k.Hash()], k.Work, renamed(k.String())))
		}
		return labels[k.Hash()]
	}
	var previous []string
	for call := range calls {
		device.launched = nil
		step()
		var these []string
		for _, k := range device.launched {
			these = append(these, "  "+label(k))
		}
		if !slices.Equal(these, previous) {
			launches = append(append(launches, fmt.Sprint("from call ", call+1)), these...)
		}
		previous = these
	}
	_, err := fmt.Fprintf(to, "%s\n\n%s", strings.Join(launches, "\n"), strings.Join(kernels, "\n"))
	return err
}

// renamed names each constant of a kernel by its value, and counts the other values by op, so that one more instruction changes few lines:
//
//	v7 = const i32 0x10
//	v9 = mul i32 v3 v7     becomes     mul2 = mul i32 loop1 0x10:i32
func renamed(kernel string) string {
	var text strings.Builder
	names, counts := map[string]string{}, map[string]int{}
	for line := range strings.Lines(kernel) {
		words := strings.Fields(line)
		if len(words) < 4 || words[1] != "=" {
			text.WriteString(line)
			continue
		}
		if op := words[2]; op == ir.Const.String() {
			names[words[0]] = words[len(words)-1] + ":" + words[3]
		} else {
			counts[op]++
			names[words[0]] = fmt.Sprint(op, counts[op])
			text.WriteString(line[:strings.Index(line, words[0])])
			for i, word := range words {
				if name, ok := names[word]; ok {
					words[i] = name
				}
			}
			text.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return text.String()
}
