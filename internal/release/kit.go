package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// maxKit is what a kit must stay under, to be carried to any machine.
const maxKit = 64 << 20

// kitFiles builds what goes in the archive of bench/kit besides the command.
func (p platform) kitFiles() (files []file, _ error) {
	for _, pkg := range []string{"./bench/kit", "./bench/compare", "./bench/workloads", "./tensor", "./compiler"} {
		name, verb := filepath.Base(pkg), []string{"build"}
		if filepath.Dir(pkg) != "bench" {
			name, verb = name+".test", []string{"test", "-c", "-vet=off"}
		}
		log.Print("building ", name)
		binary, err := p.link(name, pkg, verb...)
		if err != nil {
			return nil, err
		}
		files = append(files, binary)
	}
	// The programs run in the kit's folder, where they find these as they do in a checkout.
	for _, path := range []string{
		"bench/peers/torch_workloads.py", "bench/peers/torch_research.py", "bench/peers/torch_sweep.py", "bench/peers/turns.py",
		"bench/peers/torch_targets.py", "bench/workloads/sweep.json", "bench/workloads/targets.json", "docs/devices.md",
	} {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, file{path, 0o644, data})
	}
	answers, err := os.ReadFile("tensor/testdata/answers.json.gz")
	return append(files, file{"testdata/answers.json.gz", 0o644, answers}), err
}

// kit returns the archive of bench/kit, given the files of a release.
func (p platform) kit(files []file) (file, error) {
	if p.os != "linux" {
		return file{}, fmt.Errorf("the kit is for Linux, not %s", p.os)
	}
	more, err := p.kitFiles()
	if err != nil {
		return file{}, err
	}
	archive, err := p.pack("tinyrepl-kit", append(files, more...))
	if log.Printf("the kit takes %d MiB", len(archive.data)>>20); err == nil && len(archive.data) >= maxKit {
		err = fmt.Errorf("it must stay under %d MiB", maxKit>>20)
	}
	return archive, err
}
