// Vectors of floats in the compiler's vector extensions, and the few helpers that every kernel shares.
//
// Results must not depend on the processor or the compiler. So no sum is ordered by LANES, and a multiplication
// is fused with an addition only where mul_add says so: GCC contracts nothing under -std=c11.
#ifndef GRAPHTRAIN_SIMD_H
#define GRAPHTRAIN_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

// Only functions marked SIMD hold AVX2 or AVX-512 instructions, so the rest of the binary runs on any x86-64.
#if defined(GT_WIDE) && defined(GT_WIDE_ON_AVX2)  // for tests: wide vectors from the plain loops
#define SIMD __attribute__((target("avx2,fma")))
#define LANES 16
#elif defined(GT_WIDE)
#define SIMD __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")))
#define LANES 16
#define X86_VECTORS 1
#elif defined(__x86_64__)
#define SIMD __attribute__((target("avx2,fma")))
#define LANES 8
#define X86_VECTORS 1
#else
#define SIMD
#define LANES 4
#endif
#define INLINE static inline __attribute__((always_inline)) SIMD
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_FULLY _Pragma("GCC unroll 16")
#define EACH_LANE(i) UNROLL_FULLY for (int i = 0; i < LANES; i++)

// AddressSanitizer does not see masked loads and stores, so it gets the plain loops.
#if defined(X86_VECTORS) && !defined(__SANITIZE_ADDRESS__)
#define MASKED_MOVES 1
#endif

// A cache line holds LINE floats.
enum { LINE = 16, LINE_VECTORS = LINE / LANES };

typedef int64_t i64;
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

static inline i64 min64(i64 a, i64 b) { return a < b ? a : b; }
static inline i64 max64(i64 a, i64 b) { return a > b ? a : b; }
static inline i64 clamp64(i64 x, i64 low, i64 high) { return max64(low, min64(x, high)); }
static inline i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
static inline i64 round_up(i64 a, i64 b) { return ceil_div(a, b) * b; }

// share is where part i begins when count items are cut into nearly equal parts.
static inline i64 share(i64 count, i64 parts, i64 i) { return count * i / parts; }

// A range is the items from begin up to end.
typedef struct {
  i64 begin, end;
} range;

// range_of is part i of count items, which are cut at multiples of grain.
static inline range range_of(i64 count, i64 grain, i64 parts, i64 i) {
  const i64 grains = ceil_div(count, grain);
  return (range){min64(count, grain * share(grains, parts, i)), min64(count, grain * share(grains, parts, i + 1))};
}

// part_count cuts count items into a power of two of parts, at most limit, of at least grain items each.
// It never looks at the thread count, so sums taken part by part come out the same on every machine.
static inline i64 part_count(i64 count, i64 grain, i64 limit) {
  i64 parts = 1;
  while (2 * parts <= limit && 2 * parts * grain <= count) parts *= 2;
  return parts;
}

#if LANES == 16
INLINE vec splat(float x) { return (vec){x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x}; }
#define LANE_NUMBERS ((mask){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#elif LANES == 8
INLINE vec splat(float x) { return (vec){x, x, x, x, x, x, x, x}; }
#define LANE_NUMBERS ((mask){0, 1, 2, 3, 4, 5, 6, 7})
#else
INLINE vec splat(float x) { return (vec){x, x, x, x}; }
#define LANE_NUMBERS ((mask){0, 1, 2, 3})
#endif
INLINE vec load(const float *p) { return *(const unaligned_vec *)p; }
INLINE void store(float *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec keep(mask m, vec v) { return (vec)(m & (mask)v); }
INLINE vec choose(mask m, vec yes, vec no) { return (vec)((m & (mask)yes) | (~m & (mask)no)); }
INLINE mask lanes_below(i64 n) { return LANE_NUMBERS < (int32_t)n; }
INLINE vec magnitude(vec v) { return (vec)((mask)v & INT32_MAX); }

// fetch_ahead asks for what a stream at p will need soon. The processor's own guess stops at the end of each page.
INLINE void fetch_ahead(const float *p) { __builtin_prefetch((const void *)((uintptr_t)p + 6144), 0, 2); }

// load_n reads the first n lanes, or all of them if n is larger, and zeroes the others.
INLINE vec load_n(const float *p, i64 n) {
  if (__builtin_expect(n >= LANES, 1)) return load(p);
#if defined(MASKED_MOVES) && LANES == 16
  return __builtin_ia32_loadups512_mask(p, splat(0), (1 << max64(n, 0)) - 1);
#elif defined(MASKED_MOVES)
  return __builtin_ia32_maskloadps256((const vec *)p, lanes_below(n));
#else
  vec v = {0};
  if (n > 0) memcpy(&v, p, n * sizeof(float));
  return v;
#endif
}

// store_n writes the first n lanes, or all of them if n is larger.
INLINE void store_n(float *p, vec v, i64 n) {
  if (__builtin_expect(n >= LANES, 1)) {
    store(p, v);
    return;
  }
#if defined(MASKED_MOVES) && LANES == 16
  __builtin_ia32_storeups512_mask(p, v, (1 << max64(n, 0)) - 1);
#elif defined(MASKED_MOVES)
  __builtin_ia32_maskstoreps256((vec *)p, lanes_below(n), v);
#else
  if (n > 0) memcpy(p, &v, n * sizeof(float));
#endif
}

// mul_add is a * b + c, rounded once.
INLINE vec mul_add(vec a, vec b, vec c) {
#if defined(__aarch64__)
  return (vec)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
#elif defined(X86_VECTORS) && LANES == 16
  enum { EVERY_LANE = 0xffff, USUAL_ROUNDING = 4 };
  return __builtin_ia32_vfmaddps512_mask(a, b, c, EVERY_LANE, USUAL_ROUNDING);
#elif defined(X86_VECTORS) && !defined(__clang__)
  return __builtin_ia32_vfmaddps256(a, b, c);
#else
  UNROLL for (int i = 0; i < LANES; i++) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
#endif
}

INLINE vec scale_add(float a, vec b, vec c) { return mul_add(splat(a), b, c); }

// larger is b if either is NaN.
INLINE vec larger(vec a, vec b) {
#ifdef X86_VECTORS
  __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
  return a;
#else
  return choose(a > b, a, b);
#endif
}

// sum_of_line adds up sixteen floats, in the same order whatever the width of a vector.
INLINE float sum_of_line(const vec line[LINE_VECTORS]) {
#if LANES == 16
  typedef float quarter __attribute__((vector_size(16)));
  quarter q[4];
  memcpy(q, line, sizeof q);
  const quarter v = (q[0] + q[2]) + (q[1] + q[3]);
  return (v[0] + v[2]) + (v[1] + v[3]);
#elif LANES == 8
  vec v = line[0] + line[1];
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#else
  vec v = (line[0] + line[2]) + (line[1] + line[3]);
  return (v[0] + v[2]) + (v[1] + v[3]);
#endif
}

INLINE vec square_root(vec v) {
#if defined(X86_VECTORS)
  __asm__("vsqrtps %1, %0" : "=v"(v) : "v"(v));
  return v;
#elif defined(__aarch64__)
  return (vec)vsqrtq_f32((float32x4_t)v);
#else
  for (int i = 0; i < LANES; i++) v[i] = __builtin_sqrtf(v[i]);
  return v;
#endif
}

// An activation is its slope below zero: 1 for none, 0 for ReLU, anything between for leaky ReLU.
#define NO_ACTIVATION 1.0f

// activate keeps NaN, and ReLU takes minus infinity to zero, as the stock ops do.
INLINE vec activate(vec x, float slope) {
  if (slope == NO_ACTIVATION) return x;
  if (slope == 0) return keep(~(x < 0), x);
  return choose(x < 0, x * slope, x);
}

// activation_gradient takes the activation's input or its output, which have the same sign.
INLINE vec activation_gradient(vec dy, vec y, float slope) { return choose(y > 0, dy, dy * slope); }

#endif
