package cfamily

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Dialect holds how one language of the family spells what the others spell otherwise.
// Words in capitals stand for a kernel's THREADS and TASKS, or a buffer's TYPE, NAME, INDEX, SIZE and CONST.
type Dialect struct {
	Header, Double string // go at the top of every file, and of one that uses double
	Head           string // goes before a kernel's name
	Param          string // declares the parameters for a buffer
	Restrict       string // stands for RESTRICT, unless the buffer is written
	LastParams     string
	Unpack         string // is a statement that makes NAME point to a buffer's first element
	Local          string // declares a local buffer
	Scratch        string // if set, declares one that does not fit in LocalBytes, at OFFSET in the scratch memory
	LocalBytes     int
	ScratchHeader  string          // goes at the top of a file that has one
	TiledHead      string          // if set, is the Head of a kernel that has one, or that holdsTile
	Spaces         map[bool]string // qualifies a pointer to a buffer, by whether that is local
	Inline         string          // goes before a helper function

	Long        string             // the signed integer of 64 bits
	SignedWraps bool               // signed overflow is defined
	Math        map[ir.Kind]string // makes the name of a function of a float, such as sqrt
	Bitcast     string             // leaves in r the bits of a, of type FROM, as a TO

	FirstTask, EndTask, TaskStep string

	// A dialect for GPUs prints kernels that have been through ir.Scalarize.
	Join    string // makes a vector, from its type and its lanes
	Thread  string
	Shuffle string // from a value and the bits that differ; WARP has a bit for each thread that a warp of 32 has in this kernel
	Barrier string
	// Matrices holds, by a unit's name, the body of a function of the words a0, b0 and so on, which updates the sums c0 and so on.
	Matrices map[string]string
	Private  string // qualifies a reference to a thread's own variable
	Images   Images

	// What C has no portable way to say. Of vectors, whatever is missing here is done lane by lane.
	// Each holds the body of a function that leaves its result in r.
	Functions     map[Operation]string // of a, b and c
	Dots          map[DotOf]string     // likewise
	Narrow        [2]string            // of a and b, to Float16s and to BFloat16s
	MaskedLoads   map[ir.Type]string   // of pointer p and mask m
	WideningLoads map[ir.Type]string   // of pointer p
}

// A DotOf is a Dot of some bytes, in so many lanes.
type DotOf struct {
	Bytes ir.Dots
	Lanes int
}

// Images are the parameters of one kernel that come as images, and how to spell them. Every load of one must be of an aligned pixel.
type Images struct {
	Of    []*ir.Buffer
	Param string // declares one
	Read  string // defines read_pixel, of an image and the index of a pixel's first element
}

// An Operation is an op on a type.
type Operation struct {
	Op   ir.Op
	Type ir.Type
}

const byUnion = "union { FROM from; TO to; } both; both.from = a; r = both.to;"

// C returns the dialect of gcc and clang, to be compiled with -fwrapv and -ffp-contract=off.
// A kernel takes an array of pointers to its buffers, the first task, the end of the tasks, and its [Source.Scratch] bytes.
func C() Dialect {
	return Dialect{
		Head: "void ", LastParams: "void **args, long long first, long long end, char *scratch",
		Unpack: "TYPE *UNSHARED NAME = args[INDEX];", Local: "_Alignas(64) TYPE NAME[SIZE];",
		Scratch: "TYPE *restrict NAME = (TYPE *)(scratch + OFFSET);",
		// Local buffers can take megabytes, which is more stack than a thread has on Windows, or on Linux under `ulimit -s unlimited`.
		LocalBytes: 32 << 10,
		Inline:     "static inline __attribute__((always_inline))",
		Long:       "long long", SignedWraps: true, Math: map[ir.Kind]string{ir.F32: "__builtin_%sf", ir.F64: "__builtin_%s"}, Bitcast: byUnion,
		FirstTask: "first", EndTask: "end", TaskStep: "1",
	}
}

// OpenCL returns the dialect of OpenCL C 1.2. A kernel takes a memory object and a ulong offset in bytes for
// each buffer. It must be launched in one dimension with its Threads in a group, and any number of groups does all its tasks.
func OpenCL() Dialect {
	return Dialect{
		Header: "#pragma OPENCL FP_CONTRACT OFF\n", Double: "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
		Head:   "__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void ",
		Param:  "__global CONST char *block_NAME, ulong offset_NAME",
		Unpack: "__global CONST TYPE *NAME = (__global CONST TYPE *)(block_NAME + offset_NAME);",
		Local:  "__local TYPE NAME[SIZE] __attribute__((aligned(16)));",
		Spaces: map[bool]string{false: "__global ", true: "__local "}, Inline: "static inline",
		Long: "long", Math: map[ir.Kind]string{ir.F32: "%s", ir.F64: "%s"}, Bitcast: byUnion,
		FirstTask: "get_group_id(0)", EndTask: "TASKS", TaskStep: "get_num_groups(0)",
		Join: "(%s)(%s)", Thread: "get_local_id(0)", Barrier: "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
	}
}

// OpenCLImages has a kernel take some buffers as images of four floats a pixel and of a given width, with no offset.
func OpenCLImages(of []*ir.Buffer, width int) Images {
	return Images{of, "__read_only image2d_t NAME", fmt.Sprintf(`__constant sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
static inline float4 read_pixel(__read_only image2d_t image, uint i) { return read_imagef(image, nearest, (int2)(i / 4 %% %d, i / 4 / %[1]d)); }
`, width)}
}
