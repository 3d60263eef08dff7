package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"
)

type server struct {
	name, url string
	stop      func()
}

// positions returns the context of each client, which has room for its prompt.
func positions() int { return *tokens + 64 }

func startOurs(ctx context.Context, dir string) (*server, error) {
	program := filepath.Join(dir, "serve")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", program, "./models/scripts/serve").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the server: %w\n%s", err, output)
	}
	command := exec.CommandContext(ctx, program, "-model", *model, "-addr", "127.0.0.1:0", "-batch", fmt.Sprint(*clients))
	command.Env = append(os.Environ(), fmt.Sprint("TINY_THREADS=", *threads), "TINY_API_KEY=")
	s, _, err := start(ctx, "tinyrepl", dir, command)
	return s, err
}

// startLlamaCpp names the server by the vectors that it was built for, since some packages of it use none.
func startLlamaCpp(ctx context.Context, dir string) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	free.Close()
	s, messages, err := start(ctx, "llama.cpp", dir, exec.CommandContext(ctx, *llamaServer, "--model", *model,
		"--host", "127.0.0.1", "--port", fmt.Sprint(free.Addr().(*net.TCPAddr).Port), "--threads", fmt.Sprint(*threads),
		"--parallel", fmt.Sprint(*clients), "--ctx-size", fmt.Sprint(*clients*positions()), "--cache-ram", "0", "--gpu-layers", "0"))
	if found := regexp.MustCompile(`\b(SSE3|AVX|AVX2|AVX512|NEON|SVE) = 1`).FindAllSubmatch(messages, -1); err == nil && found != nil {
		s.name += fmt.Sprintf(" (%s)", found[len(found)-1][1])
	}
	return s, err
}

var address = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)\s`)

// start runs a server until it has printed its address and answers there. It also returns what it has printed.
func start(ctx context.Context, name, dir string, command *exec.Cmd) (*server, []byte, error) {
	output, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return nil, nil, err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	ended := make(chan struct{})
	go func() { _ = command.Wait(); close(ended) }()
	s := &server{name: name, stop: func() { _ = command.Process.Kill(); <-ended }}
	for {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ended:
			messages, _ := os.ReadFile(output.Name())
			return nil, nil, fmt.Errorf("%s ended with %v\n%s", name, command.ProcessState, messages)
		}
		messages, _ := os.ReadFile(output.Name()) // or it is tried again
		if found := address.FindSubmatch(messages); found != nil {
			if s.url = string(found[1]); s.ask(ctx, "/health", nil, new(any)) == nil {
				return s, messages, nil
			}
		}
	}
}
