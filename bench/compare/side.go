package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A side is a running program that times workloads. Its first line is its title, a colon and the names that it knows.
// It answers each name that it is sent with a line: the name, milliseconds a call, seconds of warming up, and any digest.
type side struct {
	kind, title string
	names       []string
	warmUps     map[string]float64 // in seconds, the first time that each name was timed
	process     *exec.Cmd
	requests    io.WriteCloser
	answers     *bufio.Reader
}

// A setting is how the sides of one part are run.
type setting struct {
	seconds float64
	batch   int      // a multiple of the usual one, or 0
	env     []string // added to ours
}

// start starts a side of the given kind: "tinyrepl", "plain" or a peer.
func start(kind string, how setting) (*side, error) {
	var command []string
	if script, isPeer := peerScripts[kind]; isPeer {
		command = slices.Concat([]string{*python}, script, []string{"--serve", fmt.Sprint("--seconds=", how.seconds)})
		if kind == "eager" || kind == "compiled" {
			command = append(command, "--device="+torchDevice())
		}
	} else {
		command = []string{*program, "-serve", fmt.Sprintf("-for=%fs", how.seconds), fmt.Sprint("-plain=", kind == "plain")}
	}
	if how.batch != 0 {
		command = append(command, fmt.Sprint("--batch=", how.batch))
	}
	s, err := launch(command, how.env)
	if err != nil {
		return nil, err
	}
	if s.kind = kind; kind == "plain" {
		s.title = "without the JIT"
	}
	return s, nil
}

// launch starts a side by its command, with more in its environment, and reads its first line.
func launch(command, env []string) (*side, error) {
	s := &side{warmUps: map[string]float64{}, process: exec.Command(command[0], command[1:]...)}
	s.process.Stderr, s.process.Env = os.Stderr, append(os.Environ(), env...)
	output, err := s.process.StdoutPipe()
	if err == nil {
		s.requests, err = s.process.StdinPipe()
	}
	if err == nil {
		err = s.process.Start()
	}
	if err != nil {
		return nil, err
	}
	s.answers = bufio.NewReader(output)
	line, err := s.answers.ReadString('\n')
	if err != nil {
		s.stop()
		return nil, fmt.Errorf("%s did not start: see bench/peers/requirements.txt, or leave it out of -peers", strings.Join(command, " "))
	}
	title, names, _ := strings.Cut(line, ":")
	s.title, s.names = title, strings.Fields(names)
	return s, nil
}

func (s *side) stop() {
	s.requests.Close()
	_ = s.process.Wait() // a side that failed has said why
}

// time returns the milliseconds that a call takes, and the digest of its results.
func (s *side) time(name string) (ms float64, digest []float64, err error) {
	fmt.Fprintln(s.requests, name)
	line, _ := s.answers.ReadString('\n')
	fields := strings.Fields(line)
	if len(fields) < 3 || fields[0] != name {
		return 0, nil, fmt.Errorf("%s answered %s with %q", s.title, name, line)
	}
	numbers := make([]float64, len(fields)-1)
	for i := range numbers {
		if numbers[i], err = strconv.ParseFloat(fields[i+1], 64); err != nil {
			return 0, nil, fmt.Errorf("%s: %w", s.title, err)
		}
	}
	if _, timed := s.warmUps[name]; !timed {
		s.warmUps[name] = numbers[1]
	}
	return numbers[0], numbers[2:], nil
}

// peakMiB returns the most memory that the side has had resident so far.
func (s *side) peakMiB() (float64, error) {
	kiB, _, _ := strings.Cut(procField(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid), "VmHWM"), " ")
	n, err := strconv.Atoi(kiB)
	if err != nil {
		return 0, fmt.Errorf("peak memory can be read on Linux only")
	}
	return float64(n) / 1024, nil
}

// procField returns a value in a file of "key: value" lines, or "".
func procField(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if k, value, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// settle outlasts the time for which a side's threads spin after its turn. OpenMP's is the longest, at 200 ms.
const settle = 250 * time.Millisecond

var errDiffer = errors.New("the results differ")

// inTurns has the sides time all the names, one side after another and again, and returns for each name
// every side's median. That is NaN if the side lacks the name. If results differ, it returns them all with errDiffer.
func inTurns(sides []*side, names ...string) (map[string][]float64, error) {
	return inTurnsBy(agree, sides, names...)
}

// inTurnsBy is inTurns with another test of whether two digests are the same.
func inTurnsBy(same func(a, b []float64) bool, sides []*side, names ...string) (map[string][]float64, error) {
	var differences error
	times, digests := make([]map[string][]float64, len(sides)), map[string][]float64{}
	for i := range times {
		times[i] = map[string][]float64{}
	}
	for range *rounds {
		for i, s := range sides {
			for _, name := range names {
				if !slices.Contains(s.names, name) {
					continue
				}
				ms, digest, err := s.time(name)
				if err != nil {
					return nil, err
				}
				if first, known := digests[name]; !known {
					digests[name] = digest
				} else if len(times[i][name]) == 0 && !same(first, digest) {
					differences = errors.Join(differences, fmt.Errorf("%s: %w: %s has the digest %v, and the first side %v", name, errDiffer, s.title, digest, first))
				}
				times[i][name] = append(times[i][name], ms)
			}
			if len(times[i]) > 0 {
				time.Sleep(settle)
			}
		}
	}
	medians := map[string][]float64{}
	for _, name := range names {
		for i := range sides {
			medians[name] = append(medians[name], median(times[i][name]))
		}
	}
	return medians, differences
}

// agree reports whether two digests differ only by rounding. They are pairs of a norm and a weighted sum.
func agree(a, b []float64) bool {
	for i := range min(len(a), len(b)) {
		if !(math.Abs(a[i]-b[i]) <= 1e-4*a[i&^1]) {
			return false
		}
	}
	return len(a) == len(b)
}

func median(all []float64) float64 {
	if len(all) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(all))[len(all)/2]
}
