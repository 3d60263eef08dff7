package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// onGPU lists, by flag, the parts and the peers that can be had on a GPU.
var onGPU = map[string]string{"parts": "targets,workloads,sweep,training", "peers": "eager,compiled,plain"}

// useDevice puts every side on the device, whatever it would have chosen itself.
func useDevice() error {
	if !regexp.MustCompile(`^(cpu|cuda(:\d+)?)$`).MatchString(*device) {
		return fmt.Errorf("-device is %q, and must be cpu, cuda or a name such as cuda:1", *device)
	}
	if *device != "cpu" {
		for name, able := range onGPU {
			if err := narrow(flag.Lookup(name), able); err != nil {
				return err
			}
		}
	}
	for name, value := range map[string]string{"TINY_DEVICE": *device, "TINY_TF32": "0", "DEV": "CPU"} { // the last is tinygrad's
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// narrow makes a list the default of a flag, and refuses what is not in it.
func narrow(f *flag.Flag, able string) error {
	if f.Value.String() == f.DefValue {
		return f.Value.Set(able)
	}
	for _, item := range list(f.Value.String()) {
		if !slices.Contains(list(able), item) {
			return fmt.Errorf("-%s has %s, which is only for the CPU; on a GPU there are %s", f.Name, item, strings.ReplaceAll(able, ",", ", "))
		}
	}
	return nil
}

// torchDevice is ours, unless no time is to be told.
func torchDevice() string {
	if *untimed {
		return "cpu"
	}
	return *device
}
