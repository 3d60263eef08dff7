// Shipped answers with the model that it embeds, which its test supplies.
package main

import (
	"embed"
	"fmt"
	"log"

	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/mount"
	"github.com/tinyrepl/tinyrepl/tensor"
)

//go:embed llama.gguf
var files embed.FS

func main() {
	model, err := lm.Load(mount.FS(files) + "/llama.gguf")
	if err != nil {
		log.Fatal(err)
	}
	text, err := model.Generate("the cat", lm.Tokens(8))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q %v\n", text, model.Forward(tensor.New([][]int{{1, 2, 3}})).Float32s())
	fmt.Println(tensor.Try(func() { tensor.Ones(1).To("cuda") }))
}
