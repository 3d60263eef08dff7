package cfamily

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// CUDA returns the dialect of NVRTC, to be compiled with --fmad=false. A kernel takes a pointer for each buffer.
// It must be launched in one dimension, with its Threads in a block and as many blocks as TaskStep, which the caller sets,
// and with its [Source.Scratch] bytes of dynamic shared memory.
func CUDA() Dialect {
	return Dialect{
		Head:  `extern "C" __global__ __launch_bounds__(THREADS) void `,
		Param: "CONST TYPE *RESTRICT NAME", Restrict: "__restrict__ ",
		Local: "alignas(16) __shared__ TYPE NAME[SIZE];", Inline: "static __device__ __forceinline__",
		Long: "long long", Math: map[ir.Kind]string{ir.F32: "%sf", ir.F64: "%s"}, Bitcast: byUnion,
		FirstTask: "blockIdx.x", EndTask: "TASKS",
		Join: "make_%s(%s)", Thread: "threadIdx.x", Shuffle: "__shfl_xor_sync(WARP, %s, %d)", Barrier: "__syncthreads()",
		Scratch: "TYPE *NAME = (TYPE *)(scratch + OFFSET);", LocalBytes: 48 << 10, ScratchHeader: "extern __shared__ __align__(128) char scratch[];\n",
		// Otherwise ptxas spills registers to make room for more groups, even ones that a launch's shared memory rules out.
		TiledHead: `extern "C" __global__ __launch_bounds__(THREADS, 1) void `,
		Matrices: map[string]string{
			"mma_f16": mma("m16n8k16", "f16", 2), "mma_bf16": mma("m16n8k16", "bf16", 2), "mma_tf32": mma("m16n8k8", "tf32", 2), "mma8_f16": mma("m16n8k8", "f16", 1),
		},
		Functions: map[Operation]string{
			{ir.Widen, single}: `asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"((unsigned short)a));`,
			{ir.Exp2, single}:  `asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(a));`,
		},
		Narrow: [2]string{nvidiaHalves, `asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(b), "f"(a));`},
		Dots:   map[DotOf]string{{ir.SmallDots, 1}: dp4a("s32"), {ir.SignedDots, 1}: dp4a("s32"), {ir.UnsignedDots, 1}: dp4a("u32")},
	}
}

var single = ir.Type{Kind: ir.F32, Lanes: 1}

const nvidiaHalves = `
#if __CUDA_ARCH__ >= 800
	asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(r) : "f"(b), "f"(a));
#else
	unsigned short low, high;
	asm("cvt.rn.f16.f32 %0, %1;" : "=h"(low) : "f"(a));
	asm("cvt.rn.f16.f32 %0, %1;" : "=h"(high) : "f"(b));
	r = low | (unsigned)high << 16;
#endif
`

func dp4a(first string) string {
	return `asm("dp4a.` + first + `.s32 %0, %1, %2, %3;" : "=r"(r) : "r"(a), "r"(b), "r"(c));`
}

// mma returns an instruction for which a thread holds so many words of the second factor, and twice as many of the first.
func mma(shape, input string, words int) string {
	return fmt.Sprintf(`asm volatile("mma.sync.aligned.%s.row.col.f32.%s.%[2]s.f32 {%[3]s}, {%s}, {%s}, {%[3]s};"`+"\n\t\t: %[6]s : %s, %s);",
		shape, input, numbered("%%%d", ",", 0, 4), numbered("%%%d", ",", 4, 2*words), numbered("%%%d", ",", 4+2*words, words),
		numbered(`"+f"(c%d)`, ", ", 0, 4), numbered(`"r"(a%d)`, ", ", 0, 2*words), numbered(`"r"(b%d)`, ", ", 0, words))
}

const amdDot = `
#if defined(__GFX11__) || defined(__GFX12__)
	r = __builtin_amdgcn_sudot4(true, a, true, b, c, false);
#else
	r = __builtin_amdgcn_sdot4(a, b, c, false);
#endif
`

// HIP returns the dialect of hiprtc, to be compiled with -ffp-contract=off. Kernels are launched as CUDA's are.
func HIP() Dialect {
	d := CUDA()
	d.Math = C().Math // HIP's own sqrtf is not correctly rounded in every release
	d.Shuffle, d.Scratch = "__shfl_xor(%s, %d)", ""
	d.Functions = map[Operation]string{
		{ir.Widen, single}: "r = __builtin_bit_cast(__fp16, (unsigned short)a);",
		{ir.Exp2, single}:  "r = __builtin_amdgcn_exp2f(a);",
	}
	d.Narrow = [2]string{"__fp16 both[] = {(__fp16)a, (__fp16)b}; __builtin_memcpy(&r, both, 4);"}
	d.Dots = map[DotOf]string{{ir.SmallDots, 1}: amdDot, {ir.SignedDots, 1}: amdDot}
	d.Matrices = map[string]string{
		"mfma_f16":  amdMatrices("mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)", "_Float16", 2, 4),
		"mfma_bf16": amdMatrices("mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)", "short", 2, 4),
		"wmma_f16":  amdMatrices("wmma_f32_16x16x16_f16_w32(a, b, c)", "_Float16", 8, 8),
		"wmma_bf16": amdMatrices("wmma_f32_16x16x16_bf16_w32(a, b, c)", "short", 8, 8),
	}
	return d
}

// amdMatrices wraps the call of a builtin that takes its operands as vectors.
func amdMatrices(call, element string, words, sums int) string {
	vector := func(element, name string, words int) string {
		return fmt.Sprintf("typedef %s %s __attribute__((vector_size(%d)));", element, name, 4*words)
	}
	return strings.Join([]string{
		vector("unsigned", "words", words), vector(element, "halves", words), vector("float", "sums", sums),
		fmt.Sprintf("halves a = (halves)words{%s}, b = (halves)words{%s};", numbered("a%d", ", ", 0, words), numbered("b%d", ", ", 0, words)),
		fmt.Sprintf("sums c = {%s};", numbered("c%d", ", ", 0, sums)),
		"c = __builtin_amdgcn_" + call + ";",
		numbered("c%d = c[%[1]d];", " ", 0, sums),
	}, "\n\t")
}
