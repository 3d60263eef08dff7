// What every language's prelude builds on. It includes no system header, so that kernels compile quickly.
#include "thread.h"

extern "C" {
const Thread *emulated;
}

// An Any is a buffer on its way to a parameter.
struct Any {
  void *address;
  template <class T> operator T *() const { return (T *)(unsigned long)address; }
};

template <class T> static T shuffle_xor(T x, unsigned bits) {
  const Parcel *all = emulated->gather(&x, sizeof x);
  __builtin_memcpy(&x, all[emulated->number % emulated->warp ^ bits].bytes, sizeof x);
  return x;
}

static float from_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
static float from_bf16(unsigned short bits) { return from_bits(bits << 16); }
static float from_f16(unsigned short bits) {
  unsigned moved = (bits & 0x8000u) << 16 | (bits & 0x7fff) << 13;
  return (bits & 0x7c00) == 0x7c00 ? from_bits(moved | 0xff << 23) : from_bits(moved) * 0x1p112f;
}

static inline unsigned to_bf16(float x) {
  unsigned bits = __builtin_bit_cast(unsigned, x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline unsigned to_f16(float x) {
  unsigned bits = __builtin_bit_cast(unsigned, x), sign = bits >> 31 << 15, rest = bits << 1 >> 1;
  if (x != x) return 0x7fff;
  if (rest < 113u << 23) return sign | (unsigned)__builtin_rintf(from_bits(rest) * 0x1p24f);
  rest = (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
  return sign | (rest < 0x7c00 ? rest : 0x7c00);
}

struct Half {
  unsigned short bits;
  Half() = default;
  explicit Half(float x) : bits(to_f16(x)) {}
  operator float() const { return from_f16(bits); }
};

static inline float flushed_exp2(float x) { return x < -126 ? 0 : __builtin_exp2(x); }

static inline int dot_bytes(unsigned a, bool isSigned, unsigned b, unsigned sum) {
  for (int i = 0; i < 32; i += 8) sum += (isSigned ? (signed char)(a >> i) : (int)(a >> i & 255)) * (signed char)(b >> i);
  return sum;
}
