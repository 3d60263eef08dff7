package gpu

import (
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/cachedir"
)

// CompileAll calls compile for each kernel, on all the cores.
func CompileAll(kernels []*ir.Kernel, compile func(*ir.Kernel) (accel.Code, error)) ([]accel.Code, error) {
	return inBatches(kernels, 1, func(one []*ir.Kernel, code []accel.Code) (err error) {
		if code[0], err = compile(one[0]); err != nil {
			return fmt.Errorf("kernel %s: %w", one[0].Name, err)
		}
		return nil
	})
}

// inBatches has compile fill in the codes of so many kernels at a time, on all the cores.
func inBatches(kernels []*ir.Kernel, size int, compile func([]*ir.Kernel, []accel.Code) error) ([]accel.Code, error) {
	codes := make([]accel.Code, len(kernels))
	var compiling errgroup.Group
	compiling.SetLimit(runtime.GOMAXPROCS(0))
	for start := 0; start < len(kernels); start += size {
		end := min(start+size, len(kernels))
		compiling.Go(func() error { return compile(kernels[start:end], codes[start:end]) })
	}
	if err := compiling.Wait(); err != nil { // the user may never have asked for a GPU
		return nil, fmt.Errorf("cannot compile for the GPU (TINY_DEVICE=cpu does without it): %w", err)
	}
	return codes, nil
}

// A Cache keeps compiled kernels on disk. It is the text of all that a binary depends on
// besides its source: the device, the compiler's version and its options.
type Cache string

// Load passes load the binary of a source. It calls build for one unless the cache has one that is sound and that loads.
// An empty binary, from a driver that gives out none, is not kept.
func (c Cache) Load(source string, build func() ([]byte, error), load func(binary []byte) error) error {
	key := string(c) + "\x00" + source
	if binary, ok := cachedir.Kernels.Get(key); ok && load(binary) == nil {
		return nil
	}
	binary, err := build()
	if err != nil {
		return err
	}
	if len(binary) > 0 {
		_ = cachedir.Kernels.Put(key, binary) // without it, the kernel is compiled again next time
	}
	return load(binary)
}
