// Onnx runs an ONNX model on the tensors of one safetensors file, and writes its outputs to another. Without -in it lists what the model takes and gives.
package main

import (
	"flag"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/cli"
	"github.com/tinyrepl/tinyrepl/models/onnx"
	"github.com/tinyrepl/tinyrepl/state"
)

func main() {
	name := flag.String("model", "", "an ONNX `file`, or owner/repository/path.onnx on Hugging Face")
	in := flag.String("in", "", "the `file` of the inputs, under the graph's names")
	out := flag.String("out", "", "the `file` for the outputs")
	cli.Parse("onnx -model FILE [-in FILE -out FILE]")
	if *name == "" || flag.NArg() > 0 || (*in == "") != (*out == "") {
		cli.Misuse("name a model, and both -in and -out or neither")
	}
	model, err := onnx.Load(*name)
	cli.Check(err)
	if *in == "" {
		for _, port := range model.Inputs {
			fmt.Println("input ", port)
		}
		for _, port := range model.Outputs {
			fmt.Println("output", port)
		}
		return
	}
	inputs, err := state.Load(*in)
	cli.Check(err)
	outputs, err := model.Run(inputs)
	cli.Check(err)
	cli.Check(state.Save(*out, outputs))
}
