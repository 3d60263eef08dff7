// The part of CUDA C++ and of HIP that kernels may use.
#include "kernel.h"

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __shared__ static // groups run one after another

struct Index {
  unsigned x;
};
#define threadIdx (Index{emulated->number})
#define blockIdx (Index{emulated->group})
#define __syncthreads() emulated->barrier()

#ifdef HIP
#define __shfl_xor shuffle_xor
#define __fp16 Half
#define __builtin_amdgcn_sched_barrier(mask)
#define __builtin_amdgcn_exp2f flushed_exp2
#define __builtin_amdgcn_sdot4(a, b, c, clamp) dot_bytes(a, true, b, c)
#include "amd_matrices.h"
#else
#define __CUDA_ARCH__ 800
#include "ptx.h"
template <class T> static T __shfl_xor_sync(unsigned mask, T x, unsigned bits) {
  if (mask != (emulated->threads < 32 ? (1u << emulated->threads) - 1 : ~0u)) emulated->fault("a shuffle names other threads than the warp has");
  return shuffle_xor(x, bits);
}
#endif

#define sqrtf __builtin_sqrtf
#define floorf __builtin_floorf
#define rintf __builtin_rintf
#define fmaf __builtin_fmaf
#define sqrt __builtin_sqrt
#define floor __builtin_floor
#define rint __builtin_rint
#define fma __builtin_fma

template <unsigned size> static __forceinline__ void copy_vector(void *to, const void *from) {
  if (((unsigned long)to | (unsigned long)from) & (size - 1)) emulated->fault("a vector is misaligned");
  __builtin_memcpy(to, from, size);
}

#define VECTOR(V, T, N, FIELDS...)                                                \
  struct alignas(4 * N) V {                                                       \
    T FIELDS;                                                                     \
    V() {}                                                                        \
    V(const V &from) { copy_vector<4 * N>(this, &from); }                          \
    void operator=(const V &from) { copy_vector<4 * N>(this, &from); }             \
  };                                                                              \
  template <class... Lanes> static V make_##V(Lanes... lanes) {                   \
    static_assert(sizeof...(lanes) == N);                                         \
    alignas(V) T all[] = {T(lanes)...};                                           \
    return *(V *)all;                                                             \
  }
VECTOR(float2, float, 2, x, y)
VECTOR(int2, int, 2, x, y)
VECTOR(uint2, unsigned, 2, x, y)
VECTOR(float4, float, 4, x, y, z, w)
VECTOR(int4, int, 4, x, y, z, w)
VECTOR(uint4, unsigned, 4, x, y, z, w)
