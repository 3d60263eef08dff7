// Jobs times what people run, from embedding a query to training a model, through the public API with its defaults:
//
//	go run ./bench/jobs -data FOLDER [-for DURATION] NAME...
//
// bench/peers/prepare_jobs.py writes the folder, and the scripts *_jobs.py beside it do the same work in other tools.
// It prints a line for each job: the name, the median milliseconds a call, and the seconds that loading it and three calls took.
// With -serve it takes the names from its input, as bench/compare has every side do.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

var (
	data   = flag.String("data", "", "the folder that bench/peers/prepare_jobs.py wrote")
	budget = flag.Duration("for", 2*time.Second, "timing budget a job")
	serve  = flag.Bool("serve", false, "print all the names, and then time each that is read")
)

// A loader reads a job's model and inputs, and returns the call to time.
type loader func() (call func())

type job struct {
	name string
	load loader
}

var jobs = []job{
	{"queries", queries},
	{"corpus", corpus},
	{"vit", classify("google/vit-base-patch16-224", 1)},
	{"resnet50", classify("timm/resnet50.a1_in1k", 8)},
	{"speech", speech},
	{"prompt-q8", generation{file: "smol-q8.gguf", prompt: 512, tokens: 1}.load},
	{"decode-q8", generation{file: "smol-q8.gguf", prompt: 1, tokens: 64}.load},
	{"prompt-q4k", generation{file: "wide-q4k.gguf", prompt: 256, tokens: 1}.load},
	{"decode-q4k", generation{file: "wide-q4k.gguf", prompt: 1, tokens: 32}.load},
	{"train-resnet", trainResNet},
	{"train-mobile", trainMobile},
	{"train-lstm", trainLSTM},
	{"train-bert", trainBERT},
	{"train-gpt2", trainGPT2},
}

func main() {
	flag.Parse()
	if *data == "" || !*serve && flag.NArg() == 0 {
		log.Fatal("usage: jobs -data FOLDER NAME..., where the names are among ", names())
	}
	for _, name := range flag.Args() {
		measure(name)
	}
	if *serve {
		fmt.Println("tinyrepl:", names())
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			measure(lines.Text())
		}
	}
}

func names() string {
	var all []string
	for _, j := range jobs {
		all = append(all, j.name)
	}
	return strings.Join(all, " ")
}

// measure times a job as bench/peers/turns.py does.
func measure(name string) {
	i := slices.IndexFunc(jobs, func(j job) bool { return j.name == name })
	if i < 0 {
		log.Fatalf("%q is not one of %s", name, names())
	}
	start := time.Now()
	call := jobs[i].load()
	for range 3 {
		call()
	}
	warmUp := time.Since(start)
	var times []time.Duration
	for deadline := time.Now().Add(*budget); len(times) < 3 || time.Now().Before(deadline); {
		start := time.Now()
		call()
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	fmt.Printf("%s %.4f %.2f\n", name, 1e3*times[len(times)/2].Seconds(), warmUp.Seconds())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
