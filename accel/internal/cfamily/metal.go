package cfamily

import "github.com/tinyrepl/tinyrepl/compiler/ir"

// Metal has no shuffle of 64 bits.
const metalHeader = `#include <metal_stdlib>
#pragma METAL fp contract(off)
using namespace metal;
template <typename T> static inline T swap_xor(T x, ushort bits) { return simd_shuffle_xor(x, bits); }
static inline long swap_xor(long x, ushort bits) { return as_type<long>(simd_shuffle_xor(as_type<uint2>(x), bits)); }
static inline ulong swap_xor(ulong x, ushort bits) { return as_type<ulong>(simd_shuffle_xor(as_type<uint2>(x), bits)); }
`

const metalMatrices = `simdgroup_float8x8 a, b, c;
	a.thread_elements()[0] = as_type<float>(a0); a.thread_elements()[1] = as_type<float>(a1);
	b.thread_elements()[0] = as_type<float>(b0); b.thread_elements()[1] = as_type<float>(b1);
	c.thread_elements()[0] = c0; c.thread_elements()[1] = c1;
	simdgroup_multiply_accumulate(c, a, b, c);
	c0 = c.thread_elements()[0]; c1 = c.thread_elements()[1];`

// Metal returns the dialect of the Metal Shading Language 2.4, to be compiled without fast math. A kernel takes its buffers
// by their numbers. It must be launched in one dimension, with its Threads in a group and as many groups as TaskStep, which the caller sets.
// They may come in several dispatches, so buffer 30 holds the number of the first.
func Metal() Dialect {
	return Dialect{
		Header: metalHeader, Head: "[[max_total_threads_per_threadgroup(THREADS)]] kernel void ",
		Param:      "device CONST TYPE *NAME [[buffer(INDEX)]]",
		LastParams: "constant uint *first [[buffer(30)]], uint group [[threadgroup_position_in_grid]], uint member [[thread_position_in_threadgroup]]",
		Local:      "threadgroup TYPE NAME[SIZE] __attribute__((aligned(16)));",
		Spaces:     map[bool]string{false: "device ", true: "threadgroup "}, Inline: "static inline",
		Long: "long", Math: map[ir.Kind]string{ir.F32: "%s"}, Bitcast: "r = as_type<TO>(a);",
		FirstTask: "*first + group", EndTask: "TASKS",
		Join: "%s(%s)", Thread: "member", Shuffle: "swap_xor(%s, %d)",
		Barrier:  "threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)",
		Matrices: map[string]string{"simdgroup_f32": metalMatrices}, Private: "thread ",
		Functions: map[Operation]string{{ir.Widen, single}: "r = as_type<half>((ushort)a);", {ir.Exp2, single}: "r = exp2(a);"},
		Narrow:    [2]string{"r = as_type<ushort>(half(a)) | (uint)as_type<ushort>(half(b)) << 16;"},
	}
}
