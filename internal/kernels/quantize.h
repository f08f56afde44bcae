// Products in 16-bit integers, which x86-64 multiplies two at a time.
//
// Each row of the left side and each column of the right has a scale of its own for a slice of the depth. It makes the
// integers as large as they can be without a sum overflowing: 12.5 bits for 256 terms. Their sums are exact, so they do not
// depend on the processor. A 32-bit word holds a pair, terms k and k + pairs_in(depth). The scale follows the last pair.
#ifndef GRAPHTRAIN_QUANTIZE_H
#define GRAPHTRAIN_QUANTIZE_H

#include "panel.h"

static inline i64 pairs_in(i64 depth) { return (depth + 1) / 2; }

// gt_quantize_left rounds a into to, which has room for left_floats.
gt_matrix gt_quantize_left(float *to, gt_matrix a, i64 rows, i64 depth);
static inline i64 odd_lines(i64 floats) { return round_up(floats, LINE) | LINE; }  // so that rows use different cache sets
static inline i64 left_stride(i64 depth) { return odd_lines(pairs_in(depth) + 1); }  // of its rows, unless a is transposed
static inline i64 left_floats(i64 rows, i64 depth) { return odd_lines(rows) * left_stride(depth); }

// gt_quantize_panels is gt_panel_pack_apart for integers.
void gt_quantize_panels(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns);

// Adding ROUNDER to a float rounds it to a whole number, which the lowest bits then hold.
#define ROUNDER 0x1.8p23f

INLINE vec pair_of(vec low, vec high) { return (vec)(((bits)low & 0xffff) | (bits)high << 16); }
INLINE mask low_of(vec pairs) { return (mask)((bits)pairs << 16) >> 16; }
INLINE mask high_of(vec pairs) { return (mask)pairs >> 16; }

typedef enum { FLOATS, PAIRS, VNNI_PAIRS } arithmetic;

// add_product takes floats, or pairs and a sum of 32 bits. kind must be a constant.
// Compilers copy the sums about if they are given intrinsics, and not all know VNNI.
INLINE vec add_product(arithmetic kind, vec a, vec b, vec sum) {
  if (kind == FLOATS) return mul_add(a, b, sum);
#if defined(X86_VECTORS)
  vec product;
#if LANES == 16
  if (kind == VNNI_PAIRS) __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif __GNUC__ >= 11 || __clang_major__ >= 14
  if (kind == VNNI_PAIRS) __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
  kind = PAIRS;
#endif
  if (kind == PAIRS) __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
  return sum;
#elif defined(__aarch64__)
  const int32x4_t low = vmlal_s16((int32x4_t)sum, vmovn_s32((int32x4_t)a), vmovn_s32((int32x4_t)b));
  return (vec)vmlal_s16(low, vshrn_n_s32((int32x4_t)a, 16), vshrn_n_s32((int32x4_t)b, 16));
#else
  return (vec)((bits)sum + (bits)(low_of(a) * low_of(b)) + (bits)(high_of(a) * high_of(b)));
#endif
}

// scaled turns sums of pairs into floats.
INLINE vec scaled(vec sums, float row_scale, vec column_scales) {
  return __builtin_convertvector((mask)sums, vec) * (row_scale * column_scales);
}

#endif
