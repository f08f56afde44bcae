#include "quantize.h"

#include <math.h>

// larger_magnitude compares bits, by which NaN is the largest of all.
INLINE vec larger_magnitude(vec largest, vec x) {
  x = magnitude(x);
#ifdef X86_VECTORS
  __asm__("vpmaxsd %2, %1, %0" : "=v"(x) : "v"(largest), "v"(x));
  return x;
#else
  return choose((mask)x > (mask)largest, x, largest);
#endif
}

// limit_for leaves a hundredth to spare, which covers a second rounding to 8 bits.
static float limit_for(i64 depth) { return (float)(int)(0.99 * sqrt((double)INT32_MAX / max64(depth, 4))); }

// scale_for is NaN for values that are not finite, and 0 for those too small to scale. Their integers then do not matter.
INLINE vec scale_for(vec largest, float limit) { return largest / limit + (largest - largest); }

INLINE vec rounded_pair(vec low, vec high, vec factor) {
  return pair_of(mul_add(low, factor, splat(ROUNDER)), mul_add(high, factor, splat(ROUNDER)));
}

// round_columns keeps the largest values in registers, so vectors must be a constant where it is inlined.
INLINE void round_columns(int vectors, float *to, i64 to_row, i64 apart, const float *from, i64 stride, i64 depth, i64 count) {
  enum { AHEAD = 12, MOST = 4 };  // rows lie too far apart for the processor to fetch them unasked
  const i64 pairs = pairs_in(depth);
  const float limit = limit_for(depth);
  vec largest[MOST] = {{0}}, factors[MOST];
#define EACH_VECTOR UNROLL for (int v = 0, j = 0; v < vectors; v++, j += LANES)
#define PLACE(k) (to + (k) * to_row + j / PANEL * apart + j % PANEL)
  for (const float *row = from; row < from + depth * stride; row += stride) {
    EACH_VECTOR {
      if (j % LINE == 0) __builtin_prefetch(row + AHEAD * stride + j);
      largest[v] = larger_magnitude(largest[v], load_n(row + j, count - j));
    }
  }
  EACH_VECTOR {
    store(PLACE(pairs), scale_for(largest[v], limit));
    factors[v] = keep(largest[v] > 0, limit / largest[v]);
  }
  for (i64 k = 0; k < depth / 2; k++) {
    const float *low = from + k * stride, *high = low + pairs * stride;
    EACH_VECTOR store(PLACE(k), rounded_pair(load_n(low + j, count - j), load_n(high + j, count - j), factors[v]));
  }
  if (depth % 2 == 0) return;
  EACH_VECTOR store(PLACE(pairs - 1), rounded_pair(load_n(from + (pairs - 1) * stride + j, count - j), splat(0), factors[v]));
}

// round_across serves a matrix in which the terms of a sum lie stride apart.
static SIMD void round_across(float *to, i64 to_row, i64 apart, const float *from, i64 stride, i64 depth, i64 count) {
  enum { RUN = 4 * LANES };
  i64 j = 0;
  for (; j + RUN <= count; j += RUN) round_columns(4, to + j / PANEL * apart, to_row, apart, from + j, stride, depth, RUN);
  for (; j < count; j += PANEL) round_columns(LINE_VECTORS, to + j / PANEL * apart, to_row, apart, from + j, stride, depth, count - j);
}

// scales_of finds the scales of up to LANES rows, and the factors that round them. Spare lanes get zeros.
INLINE vec scales_of(const float *from, i64 stride, i64 count, i64 depth, float factors[LANES]) {
  vec largest[LANES];
  for (int i = 0; i < LANES; i++) {
    vec even = {0}, odd = {0};
    if (i < count) {
      const float *row = from + i * stride;
      i64 k = 0;
      for (; k + 2 * LANES <= depth; k += 2 * LANES) {
        even = larger_magnitude(even, load(row + k));
        odd = larger_magnitude(odd, load(row + k + LANES));
      }
      for (; k < depth; k += LANES) even = larger_magnitude(even, load_n(row + k, depth - k));
    }
    largest[i] = larger_magnitude(even, odd);
  }
  transpose(largest);
  EACH_LANE(i) largest[0] = larger_magnitude(largest[0], largest[i]);
  const float limit = limit_for(depth);
  store(factors, keep(largest[0] > 0, limit / largest[0]));
  return scale_for(largest[0], limit);
}

// pairs_at rounds a vector of a row's pairs. whole says that the row has all of them.
INLINE vec pairs_at(const float *row, i64 k, i64 depth, float factor, bool whole) {
  const i64 pairs = pairs_in(depth);
  return rounded_pair(load_n(row + k, whole ? LANES : pairs - k), load_n(row + pairs + k, whole ? LANES : depth / 2 - k), splat(factor));
}

SIMD gt_matrix gt_quantize_left(float *to, gt_matrix a, i64 rows, i64 depth) {
  if (a.column != 1) {
    round_across(to, odd_lines(rows), PANEL, a.data, a.column, depth, rows);
    return (gt_matrix){to, 1, odd_lines(rows)};
  }
  const i64 pairs = pairs_in(depth), stride = left_stride(depth);
  for (i64 first = 0; first < rows; first += LANES) {
    float factors[LANES], scales[LANES];
    store(scales, scales_of(a.data + first * a.row, a.row, rows - first, depth, factors));
    for (i64 i = 0; i < min64(LANES, rows - first); i++) {
      const float *row = a.data + (first + i) * a.row, factor = factors[i];
      float *out = to + (first + i) * stride;
      i64 k = 0;
      for (; k + LANES <= depth / 2; k += LANES) store(out + k, pairs_at(row, k, depth, factor, true));
      if (k < pairs) store(out + k, pairs_at(row, k, depth, factor, false));
      out[pairs] = scales[i];
    }
  }
  return (gt_matrix){to, stride, 1};
}

SIMD void gt_quantize_panels(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns) {
  if (b.column == 1) return round_across(panels, PANEL, apart, b.data, b.row, depth, columns);
  const i64 pairs = pairs_in(depth);
  for (i64 j = 0; j < round_up(columns, PANEL); j += LANES) {
    float factors[LANES], *to = panels + j / PANEL * apart + j % PANEL;
    const float *from = b.data + j * b.column;
    store(to + pairs * PANEL, scales_of(from, b.column, columns - j, depth, factors));
    vec v[LANES];
    i64 k = 0;
    for (; j + LANES <= columns && k + LANES <= depth / 2; k += LANES) {
      EACH_LANE(i) v[i] = pairs_at(from + i * b.column, k, depth, factors[i], true);
      transpose(v);
      EACH_LANE(i) store(to + (k + i) * PANEL, v[i]);
    }
    for (; k < pairs; k += LANES) {
      for (int i = 0; i < LANES; i++) v[i] = j + i < columns ? pairs_at(from + i * b.column, k, depth, factors[i], false) : splat(0);
      transpose(v);
      for (int i = 0; i < min64(LANES, pairs - k); i++) store(to + (k + i) * PANEL, v[i]);
    }
  }
}
