// Package turns is the command line of a program that times jobs, as bench/compare drives it.
package turns

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	data   = flag.String("data", "", "the folder of models and inputs")
	budget = flag.Duration("for", 2*time.Second, "timing budget a job")
	serve  = flag.Bool("serve", false, "print all the names, and then time each that is read")
)

// A Loader reads a job's model and inputs, and returns the call to time.
type Loader func() (call func())

// A Job is something to time.
type Job struct {
	Name string
	Load Loader
}

// ByName returns jobs in the order of their names.
func ByName(loaders map[string]Loader) (jobs []Job) {
	for _, name := range slices.Sorted(maps.Keys(loaders)) {
		jobs = append(jobs, Job{name, loaders[name]})
	}
	return jobs
}

// Data returns the path of a file in the folder of -data.
func Data(name string) string { return filepath.Join(*data, name) }

// Main times the jobs that the command line names.
func Main(jobs []Job) {
	flag.Parse()
	if *data == "" || !*serve && flag.NArg() == 0 {
		log.Fatal("usage: -data FOLDER NAME..., where the names are among ", names(jobs))
	}
	for _, name := range flag.Args() {
		measure(jobs, name)
	}
	if *serve {
		fmt.Println("tinyrepl:", names(jobs))
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			measure(jobs, lines.Text())
		}
	}
}

func names(jobs []Job) string {
	var all []string
	for _, j := range jobs {
		all = append(all, j.Name)
	}
	return strings.Join(all, " ")
}

// measure times a job as bench/peers/turns.py does.
func measure(jobs []Job, name string) {
	i := slices.IndexFunc(jobs, func(j Job) bool { return j.Name == name })
	if i < 0 {
		log.Fatalf("%q is not one of %s", name, names(jobs))
	}
	start := time.Now()
	call := jobs[i].Load()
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
