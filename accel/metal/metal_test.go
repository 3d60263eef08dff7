package metal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/standin"
)

// passedAs says how a type of metal-cpp is passed, by the name of a Go type that is passed alike.
func passedAs(typ string) string {
	for pattern, like := range map[string]string{
		`^void$`: "", `^bool\b`: "bool", `^CFTimeInterval$`: "float64", `^(MTL::)?Size \w+$`: "size", `^NS::Range \w+$`: "extent",
	} {
		if regexp.MustCompile(pattern).MatchString(typ) {
			return like
		}
	}
	if regexp.MustCompile(`[*\[]|UInteger|uint64_t|StringEncoding|ResourceOptions|GPUFamily|LanguageVersion|CommandBufferStatus`).MatchString(typ) {
		return "int"
	}
	return "unknown"
}

func goPassedAs(typ reflect.Type) string {
	if typ.Kind() == reflect.Struct || typ.Kind() == reflect.Bool || typ.Kind() == reflect.Float64 || typ.Size() < 8 {
		return typ.Name()
	}
	return "int"
}

// Apple's C++ headers define each method by the message that it sends.
func TestMessagesAgreeWithTheHeaders(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(os.Getenv("TINY_METAL_CPP"), "[FM]*", "*.hpp"))
	if len(files) == 0 {
		testenv.Missing(t, "TINY_METAL_CPP does not name the folder of Apple's metal-cpp")
	}
	var all strings.Builder
	for _, file := range files {
		text, err := os.ReadFile(file)
		gputest.Must(t, err)
		all.Write(text)
	}
	headers, methods := all.String(), map[string]bool{}
	definition := regexp.MustCompile(`_INLINE (.+) (?:NS|MTL)::(\w+)(?:<.*>)?::\w+\((.*)\).*\n\{\n.*_PRIVATE_SEL\((\w+)\)`)
	for _, m := range definition.FindAllStringSubmatch(headers, -1) {
		signature := passedAs(m[1])
		for param := range strings.SplitSeq(m[3], ", ") {
			if param != "" && !strings.HasSuffix(param, " pClass") { // which is the receiver
				signature += " " + passedAs(param)
			}
		}
		methods[fmt.Sprint(m[2], " ", strings.ReplaceAll(m[4], "_", ":"), " ", signature)] = true
	}
	for field := range reflect.TypeFor[messages]().Fields() {
		method := field.Tag.Get("send") + " "
		for out := range field.Type.Outs() {
			method += goPassedAs(out)
		}
		for i := 1; i < field.Type.NumIn(); i++ {
			method += " " + goPassedAs(field.Type.In(i))
		}
		if !methods[method] {
			t.Errorf("the headers have no %s", method)
		}
	}
	for name, value := range map[string]int{
		"ResourceStorageModeShared": storageShared, "CommandBufferStatusCompleted": statusCompleted, "CommandBufferStatusError": statusError,
		"GPUFamilyApple7": familyApple7, "LanguageVersion2_4": language24, "UTF8StringEncoding": encodingUTF8,
	} {
		if !strings.Contains(headers, fmt.Sprintf(" %s = %d,", name, value)) {
			t.Errorf("%s is not %d", name, value)
		}
	}
}

func open(t *testing.T, index int) (accel.Device, *gputest.Watch) {
	path := standin.Metal.Path(t)
	d, err := BackEnd(path).Open(index)
	gputest.Must(t, err)
	return d, gputest.NewWatch(t, path)
}

func TestGoroutinesShareADeviceAndLeakNothing(t *testing.T) {
	d, watch := open(t, 1)
	before := watch.Calls("live objects")
	var users sync.WaitGroup
	for range 4 {
		users.Go(func() {
			if err := gputest.Exercise(d); err != nil {
				t.Error(err)
			}
		})
	}
	users.Wait()
	for tries := 0; watch.Calls("live objects") > before; tries++ {
		if runtime.GC(); tries == 1000 {
			t.Fatalf("%d objects are left", watch.Calls("live objects"))
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func TestEveryFailureIsTold(t *testing.T) {
	for failing, want := range map[string]string{
		"newCommandQueue": "no command queue", "newBufferWithLength:options:": "no buffer", "newFunctionWithName:": "lacks it",
		"newLibraryWithSource:options:error:": "the source is refused: refused", "newComputePipelineStateWithFunction:error:": "pipeline: refused",
		"maxTotalThreadsPerThreadgroup": "needs 1 threads", "threadExecutionWidth": "SIMD groups of 0",
		"commandBuffer": "no commands", "computeCommandEncoder": "no commands", "blitCommandEncoder": "no commands", "work": "the GPU failed: refused",
	} {
		t.Run(failing, func(t *testing.T) {
			path := standin.Metal.Path(t)
			gputest.NewWatch(t, path).Fail(failing)
			d, err := BackEnd(path).Open(0)
			if err == nil {
				err = gputest.Exercise(d)
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("the error is %v", err)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	d, _ := open(t, 0)
	wide := gputest.Increment("wide")
	wide.Params = make([]*ir.Buffer, 31)
	if _, err := d.Compile([]*ir.Kernel{wide}); err == nil || !strings.Contains(err.Error(), "31 buffers") {
		t.Errorf("the error is %v", err)
	}
	block, err := d.Alloc(600 << 20)
	gputest.Must(t, err)
	defer d.Free(block)
	for size, want := range map[int]string{1 << 40: "at most 0.8 GiB", 600 << 20: "can use 1.0 GiB"} {
		if _, err := d.Alloc(size); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v", err)
		}
	}
}

func TestAFaultyDriverIsTold(t *testing.T) {
	path := standin.Metal.Path(t)
	gputest.NewWatch(t, path).Fail("newCommandQueue")
	for _, path := range []string{path, t.TempDir()} {
		if _, err := BackEnd(path).List(); !errors.Is(err, accel.ErrDriver) {
			t.Errorf("the error is %v", err)
		}
	}
}
