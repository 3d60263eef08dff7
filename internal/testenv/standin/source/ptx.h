// PTX instructions, from their descriptions in its manual. The emulator turns each asm statement into a call of one.

#define __cvta_generic_to_shared(p) ((const char *)(p) - (const char *)&emulated)
static inline char *shared_at(unsigned address) { return (char *)&emulated + (int)address; }

static inline void ptx_cvt_f32_f16(float &r, unsigned short a) { r = from_f16(a); }
static inline void ptx_cvt_rn_f16_f32(unsigned short &r, float a) { r = to_f16(a); }
static inline void ptx_cvt_rn_f16x2_f32(unsigned &r, float high, float low) { r = to_f16(high) << 16 | to_f16(low); }
static inline void ptx_cvt_rn_bf16x2_f32(unsigned &r, float high, float low) { r = to_bf16(high) << 16 | to_bf16(low); }
static inline void ptx_ex2_approx_ftz_f32(float &r, float a) { r = flushed_exp2(a); }
static inline void ptx_dp4a_s32_s32(int &r, unsigned a, unsigned b, int c) { r = dot_bytes(a, true, b, c); }
static inline void ptx_dp4a_u32_s32(int &r, unsigned a, unsigned b, int c) { r = dot_bytes(a, false, b, c); }

#define ptx_cp_async_ca_shared_global(to, from, size, filled) emulated->copy(shared_at(to), from, size, filled)
#define ptx_cp_async_cg_shared_global(to, from, size, filled) size == 16 ? emulated->copy(shared_at(to), from, size, filled) : emulated->fault("cp.async.cg takes only 16 bytes")
#define ptx_cp_async_commit_group emulated->commit
#define ptx_cp_async_wait_group emulated->await

template <bool transposed> static void load_matrices(unsigned address, unsigned *a, unsigned *b = nullptr, unsigned *c = nullptr, unsigned *d = nullptr) {
  unsigned lane = emulated->number % 32, *words[] = {a, b, c, d, nullptr}, row[4] = {};
  if (words[lane / 8]) {
    if ((unsigned long)shared_at(address) % 16) emulated->fault("a row of a matrix is misaligned");
    __builtin_memcpy(row, shared_at(address), 16);
  }
  const Parcel *all = emulated->gather(row, 16);
  for (int i = 0; words[i]; i++) {
    auto half = [&](int row, int column) { return ((const unsigned short *)&all[8 * i + (transposed ? column : row)])[transposed ? row : column]; };
    *words[i] = half(lane / 4, lane % 4 * 2) | half(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

#define ptx_ldmatrix_sync_aligned_m8n8_x1_shared_b16(a, at) load_matrices<false>(at, &a)
#define ptx_ldmatrix_sync_aligned_m8n8_x2_shared_b16(a, b, at) load_matrices<false>(at, &a, &b)
#define ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(a, b, c, d, at) load_matrices<false>(at, &a, &b, &c, &d)
#define ptx_ldmatrix_sync_aligned_m8n8_x1_trans_shared_b16(a, at) load_matrices<true>(at, &a)
#define ptx_ldmatrix_sync_aligned_m8n8_x2_trans_shared_b16(a, b, at) load_matrices<true>(at, &a, &b)
#define ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(a, b, c, d, at) load_matrices<true>(at, &a, &b, &c, &d)

// mma multiplies 16 rows by 8 columns, with so many terms in a word. Each thread decodes its own words, which come in one or two halves along the sum.
template <int terms, int halves> [[gnu::noinline]] static void mma(float (*decode)(unsigned short), float *const (&d)[4], const unsigned (&a)[4], const unsigned (&b)[2], const float (&c)[4]) {
  struct Fragments {
    float a[4][2], b[2][2];
  } mine;
  for (int k = 0; k < terms; k++)
    for (int i = 0; i < 6; i++) {
      unsigned word = i < 4 ? a[i] : b[i - 4];
      (i < 4 ? mine.a[i] : mine.b[i - 4])[k] = decode ? decode(word >> 16 * k) : from_bits(word >> 13 << 13);
    }
  const Parcel *all = emulated->gather(&mine, sizeof mine);
  int lane = emulated->number % 32;
  for (int i = 0; i < 4; i++) {
    int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
    float sum = c[i];
    for (int late = 0; late < halves; late++)
      for (int holder = 0; holder < 4; holder++)
        for (int k = 0; k < terms; k++)
          sum += ((const Fragments *)&all[row % 8 * 4 + holder])->a[late * 2 + row / 8][k] * ((const Fragments *)&all[column * 4 + holder])->b[late][k];
    *d[i] = sum;
  }
}

#define MMA(terms, decode, d0, d1, d2, d3, a0, a1, a2, a3, b0, b1, c...) mma<terms, 2>(decode, {&d0, &d1, &d2, &d3}, {a0, a1, a2, a3}, {b0, b1}, {c})
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(operands...) MMA(2, from_f16, operands)
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(operands...) MMA(2, from_bf16, operands)
#define ptx_mma_sync_aligned_m16n8k8_row_col_f32_tf32_tf32_f32(operands...) MMA(1, nullptr, operands)
#define ptx_mma_sync_aligned_m16n8k8_row_col_f32_f16_f16_f32(d0, d1, d2, d3, a0, a1, b0, c...) mma<2, 1>(from_f16, {&d0, &d1, &d2, &d3}, {a0, a1}, {b0}, {c})
