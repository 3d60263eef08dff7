// Logits writes a language model's logits after each token of a text, as rows of little-endian float32, for bench/compare:
//
//	go run ./bench/logits MODEL IDS OUTPUT
//
// The file IDS has a token's id on each line. bench/peers/llama_logits.py does the same with llama.cpp.
package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: logits MODEL IDS OUTPUT")
	}
	if err := writeLogits(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func writeLogits(name, idsPath, output string) (err error) {
	ids, err := readIDs(idsPath)
	if err != nil {
		return err
	}
	model, err := lm.Load(name)
	if err != nil {
		return err
	}
	var logits *tensor.Tensor
	tensor.NoGrad(func() { logits = model.Forward(tensor.New(ids, 1, len(ids))) })
	file, err := os.Create(output)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for row := range slices.Chunk(logits.Float32s(), logits.Dim(-1)) {
		if err := binary.Write(file, binary.LittleEndian, row); err != nil {
			return err
		}
	}
	return nil
}

func readIDs(path string) (ids []int, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for _, field := range strings.Fields(string(text)) {
		id, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
