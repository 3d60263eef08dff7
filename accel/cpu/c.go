//go:build !static

package cpu

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/cachedir"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

// The IR fixes every rounding, so the compiler may not contract or reorder arithmetic.
var cFlags = []string{"-O2", "-shared", "-fPIC", "-w", "-pipe", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"}

// With AVX-512, GCC 12's if-conversion may apply a scalar condition to the first lane of a vector alone. Clang has no such flag.
const gccFlag = "-fno-tree-loop-if-convert"

// A cBackEnd compiles kernels with the system's C compiler, and keeps the libraries in the cache
// folder. A library holds many kernels. For each there is a small file, named by the hash of its
// source and compiler, that names the library.
type cBackEnd struct {
	processor
	find     sync.Once
	command  []string
	identity string // of the compiler and its flags
	missing  error
	warning  sync.Once
}

func (p processor) throughC() compiler { return (&cBackEnd{processor: p}).compile }

// A compiled is a kernel in a loaded library.
type compiled struct {
	cfamily.Source
	symbol  string
	address uintptr
}

func (k *compiled) String() string {
	return cfamily.File([]string{k.symbol}, []cfamily.Source{k.Source})
}

var cScratches sync.Pool

func (k *compiled) run(c *call, first, end int) {
	c.enter(k.address, first, end, &cScratches, k.Scratch)
	runtime.KeepAlive(k)
}

func (b *cBackEnd) findCompiler() {
	candidates := [][]string{{"cc"}, {"gcc"}, {"clang"}}
	b.missing = errors.New("no C compiler was found; install gcc or clang, or set CC")
	if chosen := strings.Fields(os.Getenv("CC")); len(chosen) > 0 {
		candidates, b.missing = [][]string{chosen}, fmt.Errorf("CC names the C compiler %q, which was not found", chosen[0])
	}
	for _, command := range candidates {
		path, err := exec.LookPath(command[0])
		if err != nil {
			continue
		}
		if info, err := os.Stat(path); err == nil {
			b.command, b.missing = slices.Concat([]string{path}, command[1:], cFlags, b.flags), nil
			if exec.Command(path, append(command[1:], gccFlag, "-Werror", "-E", "-x", "c", os.DevNull)...).Run() == nil {
				b.command = append(b.command, gccFlag)
			}
			b.identity = fmt.Sprint(runtime.GOARCH, b.command, info.Size(), info.ModTime().Unix())
			return
		}
	}
}

func (b *cBackEnd) compile(kernels []*ir.Kernel) ([]routine, error) {
	if b.find.Do(b.findCompiler); b.missing != nil {
		return nil, b.missing
	}
	dir, unusable := cachedir.Kernels.Path()
	if unusable != nil {
		b.warnUncached(unusable)
	}
	routines, bySymbol, sound := make([]routine, len(kernels)), map[string]*compiled{}, map[string]bool{}
	var absent []*compiled
	for i, kernel := range kernels {
		k := &compiled{Source: cfamily.Print(kernel, b.dialect)}
		hash := sha256.Sum256([]byte(b.identity + k.String()))
		if k.symbol = fmt.Sprintf("%.40s_%x", kernel.Name, hash[:16]); bySymbol[k.symbol] == nil {
			if bySymbol[k.symbol] = k; unusable != nil || !k.load(dir, sound) {
				absent = append(absent, k)
			}
		}
		routines[i] = bySymbol[k.symbol]
	}
	batches := shareOut(absent)
	failures := make([]error, len(batches))
	var building sync.WaitGroup
	for i, batch := range batches {
		building.Go(func() { failures[i] = b.build(batch, dir) })
	}
	building.Wait()
	return routines, cmp.Or(failures...)
}

// maxBatches bounds the libraries of a plan. Each takes five of the 65,530 mappings that Linux allows a process.
const maxBatches = 8

// shareOut makes a batch of kernels for each core, as far as there is more to compile than starting a compiler costs.
func shareOut(kernels []*compiled) [][]*compiled {
	slices.SortStableFunc(kernels, func(a, b *compiled) int { return cmp.Compare(len(b.Body), len(a.Body)) })
	batches := make([][]*compiled, min((len(kernels)+2)/3, runtime.GOMAXPROCS(0), maxBatches))
	for i, k := range kernels {
		batches[i%len(batches)] = append(batches[i%len(batches)], k)
	}
	return batches
}

func (b *cBackEnd) warnUncached(cause error) {
	b.warning.Do(func() {
		fault.Warn("compiled kernels will not be kept for the next run: %v", cause)
	})
}

// build compiles and loads kernels, and keeps them in dir unless that is "" or cannot be written.
func (b *cBackEnd) build(kernels []*compiled, dir string) error {
	names, sources := make([]string, len(kernels)), make([]cfamily.Source, len(kernels))
	for i, k := range kernels {
		names[i], sources[i] = k.symbol, k.Source
	}
	scratch, err := os.MkdirTemp(dir, "building")
	if err != nil && dir != "" {
		b.warnUncached(fmt.Errorf("cannot write to the cache folder (set TINY_CACHE to choose another): %w", err))
		return b.build(kernels, "")
	} else if err != nil {
		return err
	}
	var added []string
	if dir != "" {
		defer func() { cachedir.Kernels.Added(added...) }()
	}
	dir = cmp.Or(dir, scratch)
	defer os.RemoveAll(scratch)
	library := filepath.Join(scratch, "kernels.so")
	command := exec.Command(b.command[0], slices.Concat(b.command[1:], []string{"-x", "c", "-", "-o", library, "-lm"})...)
	command.Stdin, command.SysProcAttr = strings.NewReader(cfamily.File(names, sources)), shielded()
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s failed: %w\n%.2000s", b.command[0], err, output)
	}
	name, err := nameOf(library)
	if err == nil {
		err, added = os.Rename(library, filepath.Join(dir, name)), append(added, filepath.Join(dir, name))
	}
	for _, k := range kernels {
		if err == nil {
			err = k.link(filepath.Join(dir, name))
			_ = os.WriteFile(filepath.Join(dir, k.symbol), []byte(name), 0o644) // without it, the kernel is compiled again next time
			added = append(added, filepath.Join(dir, k.symbol))
		}
	}
	return err
}

// nameOf returns the name that a library has in the cache, which is the hash of its bytes.
func nameOf(path string) (string, error) {
	data, err := os.ReadFile(path)
	return fmt.Sprintf("%x.so", sha256.Sum256(data)), err
}

// load loads a kernel from the cache, and reports whether it could. It checks each library first,
// since loading one that is cut short or damaged would kill the process.
func (k *compiled) load(dir string, sound map[string]bool) bool {
	entry, err := os.ReadFile(filepath.Join(dir, k.symbol))
	name := string(entry)
	path := filepath.Join(dir, filepath.Base(name))
	if err == nil && !sound[name] {
		actual, err := nameOf(path)
		sound[name] = err == nil && actual == name
		cachedir.Used(path)
	}
	cachedir.Used(filepath.Join(dir, k.symbol))
	return sound[name] && k.link(path) == nil
}

// link finds the kernel in a library, which stays loaded for as long as one of its kernels is reachable.
func (k *compiled) link(path string) error {
	library, err := openLibrary(path)
	if err != nil {
		return err
	}
	runtime.AddCleanup(k, closeLibrary, library)
	k.address, err = findSymbol(library, k.symbol)
	return err
}
