//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A part is commands that between them should take less than the limit.
type part struct {
	name, about string
	commands    [][]string
	env         []string
}

// opShares is how many parts the op table is dealt out to. Nearly all of its time goes into compiling.
const opShares = 4

func allParts() []part {
	// either gives what is run in earnest, or else in a rehearsal.
	either := func(earnest, rehearsal string) []string {
		if *standIn != "" {
			return strings.Fields(rehearsal)
		}
		return strings.Fields(earnest)
	}
	compare := func(args ...string) [][]string {
		return [][]string{slices.Concat([]string{"./compare", "-program", "./workloads", "-device", *device}, either("", "-untimed -rounds 1 -seconds 0"), args)}
	}
	share := func(i, of int) []string {
		return either(fmt.Sprintf("TINY_TEST_SHARE=%d/%d", i, of), fmt.Sprintf("TINY_TEST_SHARE=%d/100", i))
	}
	sweep := func(name, problems, smallest string) part {
		return part{name: name, about: "The sweep's " + name + " beside PyTorch: results and times",
			commands: compare(append([]string{"-parts", "sweep", "-peers", "eager"}, either(problems, smallest)...)...)}
	}
	targets := func(peer string) [][]string {
		return compare(append([]string{"-parts", "targets", "-peers", peer}, either("-seconds 0.5", "small-target/.*")...)...)
	}
	machine := [][]string{{"./tinyrepl", "version"}, {"./tinyrepl", "devices"}}
	if *standIn == "" {
		machine = append(machine, []string{"nvidia-smi"})
	}
	parts := []part{
		{name: "machine", about: "The machine, and the device that tinyrepl chooses on it", commands: machine},
		{name: "targets", about: "A product of 4,096³, causal attention at 4,096 positions and GPT-2's training step, in bfloat16, beside PyTorch",
			commands: targets("eager")},
		{name: "check", about: "Every primitive and type beside the CPU", commands: [][]string{{"./tinyrepl", "devices", "--check", *device}}},
	}
	for i := 1; i <= opShares; i++ {
		parts = append(parts, part{
			name: fmt.Sprint("ops-", i), about: "A share of the op table, against PyTorch's recorded values and gradients", env: share(i, opShares),
			commands: [][]string{{"./tensor.test", "-test.v", "-test.run", "^TestOpsOnGPUs$"}},
		})
	}
	return append(parts,
		part{name: "compiler", about: "Random graphs and large tiles, against a reference", env: share(1, 1),
			commands: [][]string{{"./compiler.test", "-test.v", "-test.run", "^(TestRandomGraphsOnGPUs|TestTilesBlocksAndParts)$/^" + *device + "$"}}},
		part{name: "training", about: "A transformer trained from the same weights on both sides",
			commands: compare(either("-parts training", "-parts training training/short")...)},
		part{name: "workloads", about: "The benchmark workloads beside PyTorch",
			commands: compare(either("-parts workloads -peers plain,eager", "-parts workloads -peers eager mlp")...)},
		part{name: "compiled", about: "The benchmark workloads beside torch.compile",
			commands: compare(either("-parts workloads -peers compiled", "-parts workloads -peers compiled mlp")...)},
		part{name: "targets-compiled", about: "The targets beside torch.compile", commands: targets("compiled")},
		sweep("products", "matmul-.*", "matmul-small/.*"),
		sweep("convolutions", "conv-.*", "conv-depthwise-strided-single/forward"),
		sweep("reductions", "(sum|mean|max|var)-.*", "max-skinny-columns/forward"),
	)
}

// perform runs all of a part's commands, keeps what they print, and returns the first failure.
func (k kit) perform(ctx context.Context, p part) (failure error) {
	file, err := os.Create(k.resultOf(p, "txt"))
	if err != nil {
		return err
	}
	defer file.Close()
	out := io.MultiWriter(file, os.Stdout)
	ctx, stop := context.WithTimeoutCause(ctx, k.limit, fmt.Errorf("it ran out of time at %v", k.limit))
	defer stop()
	for _, args := range p.commands {
		fmt.Fprintln(out, "$", strings.Join(slices.Concat(p.env, args), " "))
		c := exec.CommandContext(ctx, args[0], args[1:]...)
		c.Dir, c.Env, c.Stdout, c.Stderr = k.folder, slices.Concat(k.env, p.env), out, out
		// What it starts must not keep the GPU from the next part, so all are in a group that is killed together.
		c.SysProcAttr, c.WaitDelay = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}, 5*time.Second
		c.Cancel = func() error { return syscall.Kill(-c.Process.Pid, syscall.SIGKILL) }
		if err := c.Run(); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", args[0], err))
		}
	}
	return failure
}
