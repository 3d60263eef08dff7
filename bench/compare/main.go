// Compare times tinyrepl and its peers in turns, and prints the tables of docs/performance.md.
// Run it from the root of the repository, on an idle machine:
//
//	go run ./bench/compare [-python PATH] [-device NAME] [-parts LIST] [-peers LIST] [-gguf FILE] [-data FOLDER] [REGEXP...]
//
// The regexps choose among the workloads, the problems of the sweep, the jobs and fidelity's files by their whole names,
// such as gpt, 'conv-.*/backward', 'train-.*' or Q4_0.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

var (
	python  = flag.String("python", cmp.Or(os.Getenv("TINY_PYTHON"), "python3"), "a Python with bench/peers/requirements.txt")
	device  = flag.String("device", "cpu", "where all the sides run: cpu, cuda or a name such as cuda:1")
	untimed = flag.Bool("untimed", false, "compare only the results, with PyTorch on the CPU, and tell no times")
	parts   = flag.String("parts", "workloads,research,sweep,training,threads,tasks,memory,codegen,decode,jobs,zoo,fidelity,loops", "the tables to print; there is also targets, which a GPU gets by default")
	peers   = flag.String("peers", "eager,compiled,tinygrad,onnx,openvino,ctranslate2,llama.cpp,plain", "the sides besides ours; plain is ours without jit.New")
	rounds  = flag.Int("rounds", 3, "turns that each side gets")
	seconds = flag.Float64("seconds", 1.5, "length of a turn at a workload or a job; one at a problem of the sweep is a twentieth")
	program = flag.String("program", "", "bench/workloads, if it is built already")
	gguf    = flag.String("gguf", "", "a Llama-family model to decode beside llama.cpp; bench/peers/to_gguf.py makes one")
	data    = flag.String("data", "", "the models and inputs of the jobs and of fidelity; bench/peers/prepare_jobs.py writes the folder")
	server  = flag.String("llama-server", "llama-server", "that program of llama.cpp")
)

var peerScripts = map[string][]string{
	"eager":    {"bench/peers/torch_workloads.py"},
	"compiled": {"bench/peers/torch_workloads.py", "--compile"},
	"tinygrad": {"bench/peers/tinygrad_workloads.py"},
	"onnx":     {"bench/peers/onnx_workloads.py"},
}

var tables = map[string]func() error{
	"workloads": workloads, "research": research, "sweep": sweep, "training": trainingRuns, "threads": threads, "tasks": tasks, "memory": memory, "codegen": codegen, "decode": decode,
	"targets": targets, "jobs": jobs, "zoo": zoo, "fidelity": fidelity, "loops": loops,
}

// selection matches the names that were asked for.
var selection *regexp.Regexp

// scratch is a folder that lasts for the run.
var scratch string

func main() {
	flag.Parse()
	if err := compare(); err != nil {
		log.Fatal(err)
	}
}

func compare() (err error) {
	if selection, err = regexp.Compile("^(" + cmp.Or(strings.Join(flag.Args(), "|"), ".*") + ")$"); err != nil {
		return err
	}
	if err := cmp.Or(useDevice(), checkFlags()); err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "compare"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if *program == "" {
		if *program, err = build("workloads"); err != nil {
			return err
		}
	}
	fmt.Printf("%s, %d cores, %s/%s, %s, float32, on %s.\n", cmp.Or(procField("/proc/cpuinfo", "model name"), "A processor"),
		runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), *device)
	for _, part := range list(*parts) {
		if err := tables[part](); err != nil {
			return fmt.Errorf("%s: %w", part, err)
		}
	}
	return nil
}

func checkFlags() error {
	for _, part := range list(*parts) {
		if tables[part] == nil {
			return fmt.Errorf("-parts has %q, which is not one of %s", part, strings.Join(slices.Sorted(maps.Keys(tables)), ","))
		}
	}
	for _, peer := range list(*peers) {
		if all := flag.Lookup("peers").DefValue; !slices.Contains(list(all), peer) {
			return fmt.Errorf("-peers has %q, which is not one of %s", peer, all)
		}
	}
	if *untimed && slices.ContainsFunc(list(*parts), func(part string) bool { return !slices.Contains(list(onGPU["parts"]), part) }) {
		return fmt.Errorf("with -untimed, -parts may have only %s", onGPU["parts"])
	}
	if _, err := os.Stat(*data); *data != "" && err != nil {
		return fmt.Errorf("-data: %w; bench/peers/prepare_jobs.py writes the folder", err)
	}
	if *rounds < 1 {
		return fmt.Errorf("-rounds is %d, and must be at least 1", *rounds)
	}
	return nil
}

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

// decode leaves the work to bench/decode, which prints a line for each model.
func decode() error {
	command := []string{"go", "run", "./bench/decode", "-python", *python, "-llama-server", *server, "-rounds", fmt.Sprint(*rounds)}
	fmt.Println()
	if err := run(command...); err != nil {
		return err
	}
	if fmt.Println(); *gguf == "" {
		fmt.Println("Without -gguf, nothing was decoded beside llama.cpp.")
		return nil
	}
	return run(append(command, "-model", *gguf)...)
}

// build builds a program of bench, and returns its path.
func build(name string) (string, error) {
	path := filepath.Join(scratch, name+".exe")
	return path, run("go", "build", "-o", path, "./bench/"+name)
}

func run(command ...string) error {
	process := exec.Command(command[0], command[1:]...)
	process.Stdout, process.Stderr = os.Stdout, os.Stderr
	if err := process.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(command, " "), err)
	}
	return nil
}
