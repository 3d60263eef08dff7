package cfamily

import (
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// CUDA returns the dialect of NVRTC, to be compiled with --fmad=false. A kernel takes a pointer for each buffer.
// It must be launched in one dimension, with its Threads in a block and as many blocks as TaskStep, which the caller sets.
func CUDA() Dialect {
	mma := func(shape, input string) string {
		return fmt.Sprintf(`asm volatile("mma.sync.aligned.%s.row.col.f32.%s.%[2]s.f32 `, shape, input) +
			`{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"` + "\n\t\t" +
			`: "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));`
	}
	return Dialect{
		Head:  `extern "C" __global__ __launch_bounds__(THREADS) void `,
		Param: "CONST TYPE *RESTRICT NAME", Restrict: "__restrict__ ",
		Local: "alignas(16) __shared__ TYPE NAME[SIZE];", Inline: "static __device__ __forceinline__",
		Long: "long long", Math: map[ir.Kind]string{ir.F32: "%sf", ir.F64: "%s"}, Bitcast: byUnion,
		FirstTask: "blockIdx.x", EndTask: "TASKS",
		Join: "make_%s(%s)", Thread: "threadIdx.x", Shuffle: "__shfl_xor_sync(WARP, %s, %d)", Barrier: "__syncthreads()",
		Matrices: map[string]string{"mma_f16": mma("m16n8k16", "f16"), "mma_bf16": mma("m16n8k16", "bf16"), "mma_tf32": mma("m16n8k8", "tf32")},
	}
}

// HIP returns the dialect of hiprtc, to be compiled with -ffp-contract=off. Kernels are launched as CUDA's are.
func HIP() Dialect {
	d := CUDA()
	d.Math = C().Math // HIP's own sqrtf is not correctly rounded in every release
	d.Shuffle = "__shfl_xor(%s, %d)"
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
	each := func(format, separator string, count int) string {
		list := make([]string, count)
		for i := range list {
			list[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(list, separator)
	}
	vector := func(element, name string, words int) string {
		return fmt.Sprintf("typedef %s %s __attribute__((vector_size(%d)));", element, name, 4*words)
	}
	return strings.Join([]string{
		vector("unsigned", "words", words), vector(element, "halves", words), vector("float", "sums", sums),
		fmt.Sprintf("halves a = (halves)words{%s}, b = (halves)words{%s};", each("a%d", ", ", words), each("b%d", ", ", words)),
		fmt.Sprintf("sums c = {%s};", each("c%d", ", ", sums)),
		"c = __builtin_amdgcn_" + call + ";",
		each("c%d = c[%[1]d];", " ", sums),
	}, "\n\t")
}
