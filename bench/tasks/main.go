// Tasks times the zoo's tasks on real models, from a user's text or file to the answer, on inputs of varying size:
//
//	go run ./bench/tasks -data FOLDER [-for DURATION] NAME...
//
// bench/peers/library_tasks.py does the same work in each model's own library, and with --prepare it writes the folder.
// The flags and the output are those of bench/jobs.
package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/bench/internal/turns"
)

// tasks is filled by the other files. Each entry reads a model, and returns a call that does all of the task's inputs.
var tasks = map[string]turns.Loader{}

func main() { turns.Main(turns.ByName(tasks)) }

// texts returns the lines of sentences.txt, 256 sentences of 3 to 116 words.
func texts() []string {
	return strings.Split(strings.TrimSpace(string(must(os.ReadFile(turns.Data("sentences.txt"))))), "\n")
}

// files returns the paths in the folder that match a pattern, in order.
func files(pattern string) []string {
	found := must(filepath.Glob(turns.Data(pattern)))
	if len(found) == 0 {
		log.Fatalf("there is no %s; bench/peers/library_tasks.py --prepare writes it", turns.Data(pattern))
	}
	return found
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
