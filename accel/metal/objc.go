package metal

import (
	"cmp"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/ebitengine/purego"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

// An id is an object or a class of Objective-C.
type id uintptr

type (
	size   struct{ Width, Height, Depth int } // MTLSize
	extent struct{ Location, Length int }     // NSRange
)

const (
	storageShared   = 0
	statusCompleted = 4
	statusError     = 5
	familyApple7    = 1007
	language24      = 2<<16 | 4
	encodingUTF8    = 4
)

// messages holds the methods that are called, each tagged with its class and selector. The receiver comes first.
// The caller owns what a New method returns; other results last until the pool is drained.
type messages struct {
	Alloc    func(class id) id                            `send:"Object alloc"`
	Init     func(id) id                                  `send:"Object init"`
	Retain   func(id) id                                  `send:"Referencing retain"`
	Release  func(id)                                     `send:"Referencing release"`
	Count    func(array id) int                           `send:"Array count"`
	At       func(array id, index int) id                 `send:"Array objectAtIndex:"`
	String   func(class id, text string, encoding int) id `send:"String stringWithCString:encoding:"`
	Text     func(id) string                              `send:"String UTF8String"`
	Describe func(err id) id                              `send:"Error localizedDescription"`

	Name           func(device id) id                           `send:"Device name"`
	WorkingSet     func(device id) int                          `send:"Device recommendedMaxWorkingSetSize"`
	MaxBuffer      func(device id) int                          `send:"Device maxBufferLength"`
	SupportsFamily func(device id, family int) bool             `send:"Device supportsFamily:"`
	NewQueue       func(device id) id                           `send:"Device newCommandQueue"`
	NewBuffer      func(device id, bytes, options int) id       `send:"Device newBufferWithLength:options:"`
	NewLibrary     func(device, source, options id, err *id) id `send:"Device newLibraryWithSource:options:error:"`
	NewPipeline    func(device, function id, err *id) id        `send:"Device newComputePipelineStateWithFunction:error:"`
	Contents       func(buffer id) *byte                        `send:"Buffer contents"`

	SetFastMath func(options id, on bool)     `send:"CompileOptions setFastMathEnabled:"`
	SetLanguage func(options id, version int) `send:"CompileOptions setLanguageVersion:"`
	NewFunction func(library, name id) id     `send:"Library newFunctionWithName:"`
	MaxThreads  func(pipeline id) int         `send:"ComputePipelineState maxTotalThreadsPerThreadgroup"`
	WarpOf      func(pipeline id) int         `send:"ComputePipelineState threadExecutionWidth"`

	Commands       func(queue id) id         `send:"CommandQueue commandBuffer"`
	ComputeEncoder func(commands id) id      `send:"CommandBuffer computeCommandEncoder"`
	BlitEncoder    func(commands id) id      `send:"CommandBuffer blitCommandEncoder"`
	Commit         func(commands id)         `send:"CommandBuffer commit"`
	Await          func(commands id)         `send:"CommandBuffer waitUntilCompleted"`
	Status         func(commands id) int     `send:"CommandBuffer status"`
	Failure        func(commands id) id      `send:"CommandBuffer error"`
	StartTime      func(commands id) float64 `send:"CommandBuffer GPUStartTime"`
	EndTime        func(commands id) float64 `send:"CommandBuffer GPUEndTime"`

	SetPipeline func(encoder, pipeline id)                             `send:"ComputeCommandEncoder setComputePipelineState:"`
	SetBuffers  func(encoder id, buffers *id, offsets *int, at extent) `send:"ComputeCommandEncoder setBuffers:offsets:withRange:"`
	SetBytes    func(encoder id, bytes *uint32, length, index int)     `send:"ComputeCommandEncoder setBytes:length:atIndex:"`
	Dispatch    func(encoder id, groups, threads size)                 `send:"ComputeCommandEncoder dispatchThreadgroups:threadsPerThreadgroup:"`
	Blit        func(encoder, src id, from int, dst id, to, bytes int) `send:"BlitCommandEncoder copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:"`
	EndEncoding func(encoder id)                                       `send:"CommandEncoder endEncoding"`
}

// system is Objective-C's runtime, with Metal loaded.
type system struct {
	messages
	objc struct {
		Send     uintptr                   `c:"objc_msgSend"`
		Class    func(name string) id      `c:"objc_getClass"`
		Selector func(name string) uintptr `c:"sel_registerName"`
		PushPool func() uintptr            `c:"objc_autoreleasePoolPush"`
		PopPool  func(pool uintptr)        `c:"objc_autoreleasePoolPop"`
	}
	metal struct{ MTLCopyAllDevices func() id }
}

// load loads the system's libraries or, given a path, one library that is both.
func load(path string) (*system, error) {
	s := new(system)
	for file, api := range map[string]any{"/usr/lib/libobjc.A.dylib": &s.objc, "/System/Library/Frameworks/Metal.framework/Metal": &s.metal} {
		library, err := gpu.Load(cmp.Or(path, file))
		if err != nil {
			return nil, err
		}
		if err := library.Bind(api, ""); err != nil {
			return nil, err
		}
	}
	for field, value := range reflect.ValueOf(&s.messages).Elem().Fields() {
		_, name, _ := strings.Cut(field.Tag.Get("send"), " ")
		value.Set(s.method(field.Type, name))
	}
	return s, nil
}

// method returns a func that calls objc_msgSend with its own arguments, and a selector after the first.
func (s *system) method(typ reflect.Type, name string) reflect.Value {
	selector := reflect.ValueOf(s.objc.Selector(name))
	send := reflect.New(reflect.FuncOf(slices.Insert(slices.Collect(typ.Ins()), 1, selector.Type()), slices.Collect(typ.Outs()), false))
	purego.RegisterFunc(send.Interface(), s.objc.Send)
	return reflect.MakeFunc(typ, func(args []reflect.Value) []reflect.Value { return send.Elem().Call(slices.Insert(args, 1, selector)) })
}

// pool starts a scope for messages, and returns what ends it. Autoreleased objects belong to a thread.
func (s *system) pool() (drain func()) {
	runtime.LockOSThread()
	pool := s.objc.PushPool()
	return func() {
		s.objc.PopPool(pool)
		runtime.UnlockOSThread()
	}
}

func (s *system) release(object id) {
	defer s.pool()()
	s.Release(object)
}

func (s *system) nsString(text string) id {
	return s.String(s.objc.Class("NSString"), text, encodingUTF8)
}

// explain returns the text of an NSError, which may be nil.
func (s *system) explain(err id) string {
	return cmp.Or(s.Text(s.Describe(err)), "no reason was given")
}
