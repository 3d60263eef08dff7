// Package gpu holds what the back ends for GPUs share: a vendor's library, and compiling.
package gpu

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A Search says where a vendor's library may be.
type Search struct {
	What     string // such as "the OpenCL library"
	Hint     string // how to get it
	Variable string // if this is set, it names the one file to try
	Driver   bool   // a file that is named or found, but cannot be loaded, is an accel.ErrDriver
	// Places lists what to try on each GOOS: names that the system looks up, and paths. A path may have
	// wildcards, whose last match is tried first, and $VARIABLES, which must be set for it to count.
	// One that starts with $PATH or $PYTHONPATH stands for a path in each folder of that list.
	Places map[string][]string
}

// Add adds a file in each of some folders to the places of a GOOS. The folder "" leaves it to the system.
func (s Search) Add(system, file string, folders ...string) {
	for _, folder := range folders {
		s.Places[system] = append(s.Places[system], folder+file)
	}
}

// A Library is a shared library, which stays loaded.
type Library struct {
	Path   string
	handle uintptr
}

// Open loads the first library that it can.
func (s Search) Open() (*Library, error) {
	if static {
		return nil, fmt.Errorf("%s is needed, but %w", s.What, accel.ErrStatic)
	}
	if path := os.Getenv(s.Variable); path != "" {
		library, err := Load(path)
		if err != nil {
			return nil, s.broken(fmt.Errorf("%s names %s, which cannot be loaded: %w", s.Variable, path, err))
		}
		return library, nil
	}
	failure := fmt.Errorf("%s was not found; %s, or set %s to its path", s.What, s.Hint, s.Variable)
	for _, place := range s.Places[runtime.GOOS] {
		for _, path := range expand(place) {
			library, err := Load(path)
			if err == nil {
				return library, nil
			}
			if filepath.IsAbs(path) && Exists(path) {
				failure = s.broken(fmt.Errorf("%s is at %s, but cannot be loaded: %w", s.What, path, err))
			}
		}
	}
	return nil, failure
}

func (s Search) broken(err error) error {
	if s.Driver {
		return DriverFault(err)
	}
	return err
}

// DriverFault returns err as an accel.ErrDriver, unless it is nil.
func DriverFault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", accel.ErrDriver, err)
}

// OpenOr loads the library at path or, if that is empty, the first that it can.
func (s Search) OpenOr(path string) (*Library, error) {
	if path != "" {
		return Load(path)
	}
	return s.Open()
}

// PipFolders lists, for each GOOS, where pip puts NVIDIA's libraries, as it does for PyTorch. An environment
// counts if it is active, or if its programs are on the PATH.
func PipFolders() map[string][]string {
	folders := map[string][]string{"linux": {"$PYTHONPATH/nvidia/*/lib/"}}
	for _, root := range []string{"$VIRTUAL_ENV", "$CONDA_PREFIX", "$PATH/..", "$HOME/.local", "/usr/local"} {
		folders["linux"] = append(folders["linux"], root+"/lib/python*/*-packages/nvidia/*/lib/")
	}
	for _, root := range []string{"$VIRTUAL_ENV", "$CONDA_PREFIX", "$PATH/..", "$PATH"} {
		for _, folder := range []string{"nvidia/*/bin/", "nvidia/*/bin/*/", "torch/lib/"} {
			folders["windows"] = append(folders["windows"], root+"/Lib/site-packages/"+folder)
		}
	}
	return folders
}

// expand returns the paths that a place stands for.
func expand(place string) (paths []string) {
	if list, rest, _ := strings.Cut(place, "/"); list == "$PATH" || list == "$PYTHONPATH" {
		for _, folder := range filepath.SplitList(os.ExpandEnv(list)) {
			if filepath.IsAbs(folder) { // the working folder may hold anything
				paths = append(paths, glob(filepath.Join(folder, rest))...)
			}
		}
		return paths
	}
	unset := false
	path := os.Expand(place, func(name string) string {
		unset = unset || os.Getenv(name) == ""
		return os.Getenv(name)
	})
	if unset {
		return nil
	}
	return glob(path)
}

func glob(path string) []string {
	if !strings.Contains(path, "*") {
		return []string{path}
	}
	matches, _ := filepath.Glob(path) // a malformed pattern matches nothing
	slices.Reverse(matches)
	return matches
}

// Exists reports whether there is a file at any of the paths.
func Exists(paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// Load loads the library with a path, or with a name that the system looks up.
func Load(path string) (*Library, error) {
	handle, err := loadLibrary(path)
	if err != nil {
		return nil, err
	}
	return &Library{path, handle}, nil
}

// Symbol returns the address of a function or a variable.
func (l *Library) Symbol(name string) (uintptr, error) {
	address, err := findSymbol(l.handle, name)
	if err != nil {
		return 0, fmt.Errorf("%s has no %s, so it is not of a version that can be used", l.Path, name)
	}
	return address, nil
}

// Bind fills the struct that api points to, whose fields are exported. Each gets the symbol whose name is the
// prefix and its own, or else that in its tag `c:"name"`, or in a tag whose key is the prefix.
// A func becomes callable, and a uintptr is an address for purego.SyscallN.
func (l *Library) Bind(api any, prefix string) error {
	for field, value := range reflect.ValueOf(api).Elem().Fields() {
		address, err := l.Symbol(SymbolOf(field, prefix))
		switch {
		case err != nil:
			return err
		case value.Kind() == reflect.Func:
			registerFunc(value.Addr().Interface(), address)
		default:
			value.SetUint(uint64(address))
		}
	}
	return nil
}

// SymbolOf returns the name that Bind looks up for a field.
func SymbolOf(field reflect.StructField, prefix string) string {
	return cmp.Or(field.Tag.Get("c"), field.Tag.Get(prefix), prefix+field.Name)
}
