package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// A jobSide is a side that is started anew for each turn, so that its peak memory is that of one job.
type jobSide struct {
	title        string
	names        []string
	command, env []string
}

// A jobPeer is a tool that does some of the jobs.
type jobPeer struct {
	kind, title, script string
	modules             []string // that it imports
}

var jobPeers = []jobPeer{
	{"eager", "PyTorch", "bench/peers/torch_jobs.py", []string{"torch", "torchvision", "transformers", "sentence_transformers", "timm"}},
	{"onnx", "ONNX Runtime", "bench/peers/onnx_jobs.py", []string{"onnxruntime", "tokenizers"}},
	{"openvino", "OpenVINO", "bench/peers/openvino_jobs.py", []string{"openvino", "tokenizers"}},
	{"ctranslate2", "CTranslate2", "bench/peers/ctranslate2_jobs.py", []string{"faster_whisper"}},
	{"llama.cpp", "llama.cpp", "bench/peers/llama_jobs.py", []string{"llama_cpp"}},
}

var libraries = []jobPeer{{"eager", "PyTorch", "bench/peers/library_tasks.py", []string{"transformers", "sentence_transformers", "timm", "diffusers"}}}

func ourJobs(name string) (jobSide, error) {
	program, err := build(name)
	if err != nil {
		return jobSide{}, err
	}
	return newJobSide(program, "-serve", fmt.Sprintf("-for=%fs", *seconds), "-data="+*data)
}

// peerJobs returns the sides of the peers that -peers lists and that are installed.
func peerJobs(all []jobPeer) (sides []jobSide, _ error) {
	for _, peer := range all {
		if !slices.Contains(list(*peers), peer.kind) {
			continue
		}
		if found, err := installed(peer.title, peer.modules...); err != nil {
			return nil, err
		} else if !found {
			continue
		}
		s, err := newJobSide(*python, peer.script, "--serve", fmt.Sprint("--seconds=", *seconds), "--data="+*data)
		if err != nil {
			return nil, err
		}
		sides = append(sides, s)
	}
	return sides, nil
}

// installed reports whether the Python has all the modules of a peer. If not, it prints that the peer is left out.
func installed(title string, modules ...string) (bool, error) {
	const printMissing = "import importlib.util, sys; print(*(m for m in sys.argv[1:] if not importlib.util.find_spec(m)))"
	process := exec.Command(*python, append([]string{"-c", printMissing}, modules...)...)
	process.Stderr = os.Stderr
	output, err := process.Output()
	if err != nil {
		return false, fmt.Errorf("-python: %w", err)
	}
	missing := strings.Fields(string(output))
	if len(missing) > 0 {
		fmt.Printf("\n%s is left out, since the Python lacks %s.\n", title, strings.Join(missing, ", "))
	}
	return len(missing) == 0, nil
}

// newJobSide runs a command once, to learn its title and its jobs.
func newJobSide(command ...string) (jobSide, error) {
	s, err := launch(command, nil)
	if err != nil {
		return jobSide{}, err
	}
	s.stop()
	return jobSide{title: s.title, names: s.names, command: command}, nil
}

// turn times a job in a new process, and returns that with its peak memory, which is NaN except on Linux.
func (j jobSide) turn(name string) (ms, miB float64, _ error) {
	s, err := launch(j.command, j.env)
	if err != nil {
		return 0, 0, err
	}
	defer s.stop()
	if ms, _, err = s.time(name); err != nil || runtime.GOOS != "linux" {
		return ms, math.NaN(), err
	}
	miB, err = s.peakMiB()
	return ms, miB, err
}
