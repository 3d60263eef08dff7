package gpu

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func TestCacheBuildsOnlyWhatItLacks(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TINY_CACHE", dir)
	refusals := 0
	expect := func(why string, c Cache, source string, wantBuild bool) {
		t.Helper()
		built, loaded := false, ""
		err := c.Load(source, func() ([]byte, error) {
			built = true
			return []byte("binary of " + source), nil
		}, func(binary []byte) error {
			if loaded = string(binary); refusals > 0 {
				refusals--
				return errors.New("refused")
			}
			return nil
		})
		if err != nil || built != wantBuild || loaded != "binary of "+source {
			t.Errorf("%s: built is %v, loaded %q, error %v", why, built, loaded, err)
		}
	}
	expect("at first", "v1", "a", true)
	expect("again", "v1", "a", false)
	paths, _ := filepath.Glob(filepath.Join(dir, "kernels", "*"))
	entry, _ := os.ReadFile(paths[0])
	for _, damaged := range [][]byte{nil, entry[:5], entry[:len(entry)-1], append(slices.Clone(entry), 0)} {
		if err := os.WriteFile(paths[0], damaged, 0o644); err != nil {
			t.Fatal(err)
		}
		expect("damaged", "v1", "a", true)
		expect("mended", "v1", "a", false)
	}
	refusals = 1
	expect("refused by the driver", "v1", "a", true)
	expect("another compiler", "v2", "a", true)
	expect("another source", "v1", "b", true)
}

func TestAnEmptyBinaryIsNeverLoadedFromTheCache(t *testing.T) {
	t.Setenv("TINY_CACHE", t.TempDir())
	builds := 0
	for range 2 {
		if err := Cache("v1").Load("a", func() ([]byte, error) {
			builds++
			return nil, nil
		}, func([]byte) error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if builds != 2 {
		t.Errorf("two loads took %d builds", builds)
	}
}

func TestAFailureToCompileNamesTheKernelAndAWayOut(t *testing.T) {
	_, err := CompileAll([]*ir.Kernel{{Name: "good"}, {Name: "bad"}}, func(k *ir.Kernel) (accel.Code, error) {
		if k.Name == "bad" {
			return nil, errors.New("refused")
		}
		return k, nil
	})
	if err == nil || !strings.Contains(err.Error(), "TINY_DEVICE=cpu") || !strings.HasSuffix(err.Error(), "kernel bad: refused") {
		t.Errorf("got %v", err)
	}
}

func TestEmulatorsAreNumberedLast(t *testing.T) {
	var r Roster[int]
	for i, emulated := range []bool{true, false, true, false} {
		r.Add(accel.Info{Emulated: emulated}, i)
	}
	if !slices.Equal(r.Adapters, []int{1, 3, 0, 2}) || r.Infos[1].Emulated || !r.Infos[2].Emulated {
		t.Errorf("got %+v", r)
	}
}

func TestSearchSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("FOLDER", dir)
	s := Search{What: "the library", Hint: "install it", Variable: "LIBRARY", Places: map[string][]string{runtime.GOOS: {"$UNSET/*", "$FOLDER/lib*.so"}}}
	expect := func(want string) {
		t.Helper()
		if _, err := s.Open(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect("the library was not found; install it, or set LIBRARY to its path")
	if err := os.WriteFile(filepath.Join(dir, "lib1.so"), []byte("text"), 0o644); err != nil {
		t.Fatal(err)
	}
	expect("lib1.so, but cannot be loaded")
	t.Setenv("LIBRARY", "absent.so")
	expect("LIBRARY names absent.so, which cannot be loaded")
}
