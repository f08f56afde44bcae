#include "packed.h"

typedef int16_t halves __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_halves __attribute__((vector_size(4 * LANES)));

enum { BLOCK_FLOATS = (1 + BLOCK_PAIRS / 2) * PANEL };

INLINE vec first_of(gt_format f, vec both, vec multipliers) {
  return f == BFLOAT16 ? (vec)((bits)both << 16) : (vec)(((halves)((unsigned_halves)both << 8) >> 8) * (halves)multipliers);
}

INLINE vec second_of(gt_format f, vec both, vec multipliers) {
  return f == BFLOAT16 ? (vec)((bits)both & 0xffff0000) : (vec)(((halves)both >> 8) * (halves)multipliers);
}

INLINE vec to_floats(mask m) { return __builtin_convertvector(m, vec); }

// multiplier_for is the least whole number that brings largest within a byte.
INLINE vec multiplier_for(vec largest) { return larger((largest + 63) / 127 + ROUNDER - ROUNDER, splat(1)); }

INLINE bits bytes_of(vec pairs, vec low_factor, vec high_factor) {
  const vec low = mul_add(to_floats(low_of(pairs)), low_factor, splat(ROUNDER));
  return (bits)pair_of(low, mul_add(to_floats(high_of(pairs)), high_factor, splat(ROUNDER))) & 0x00ff00ff;
}

// shrink_block turns a vector's columns of up to BLOCK_PAIRS rows of pairs into INT8.
INLINE void shrink_block(float *to, const float *from, i64 pairs) {
  vec low = {0}, high = {0};
  for (i64 k = 0; k < pairs; k++) {
    low = larger(low, magnitude(to_floats(low_of(load(from + k * PANEL)))));
    high = larger(high, magnitude(to_floats(high_of(load(from + k * PANEL)))));
  }
  low = multiplier_for(low), high = multiplier_for(high);
  store(to, pair_of(low + ROUNDER, high + ROUNDER));
  low = 1 / low, high = 1 / high;
  for (i64 k = 0; k < pairs; k += 2) {
    const vec second = k + 1 < pairs ? load(from + (k + 1) * PANEL) : splat(0);
    store(to += PANEL, (vec)(bytes_of(load(from + k * PANEL), low, high) | bytes_of(second, low, high) << 8));
  }
}

// shrink turns a slice of a panel from the expanded format into f.
static SIMD void shrink(gt_format f, float *to, const float *from, i64 depth) {
  const i64 pairs = pairs_in(depth);
  for (int j = 0; j < PANEL; j += LANES) {
    for (i64 k = 0; f == BFLOAT16 && k < pairs; k++) {
      store(to + k * PANEL + j, (vec)((bits)load(from + 2 * k * PANEL + j) >> 16 | (bits)load(from + (2 * k + 1) * PANEL + j)));
    }
    for (i64 k = 0; f == INT8 && k < pairs; k += BLOCK_PAIRS) {
      shrink_block(to + k / BLOCK_PAIRS * BLOCK_FLOATS + j, from + k * PANEL + j, min64(BLOCK_PAIRS, pairs - k));
    }
  }
  if (f == INT8) memcpy(to + panel_floats(f, depth) - PANEL, from + pairs * PANEL, PANEL * sizeof(float));
}

typedef struct {
  gt_packed packed;
  gt_matrix b;
} pack_job;

static void pack_task(const void *job, i64 index, float *scratch) {
  const gt_packed *p = &((const pack_job *)job)->packed;
  const i64 across = ceil_div(p->columns, PACK_COLUMNS), k = index / across * p->slice, j = index % across * PACK_COLUMNS;
  const i64 depth = min64(p->slice, p->depth - k), columns = min64(PACK_COLUMNS, p->columns - j);
  const gt_matrix b = submatrix(((const pack_job *)job)->b, k, j);
  const gt_format whole = expanded(p->format);
  if (p->format == whole) return pack_panels(whole, packed_at(p, k, j), p->apart, b, depth, columns);
  pack_panels(whole, scratch, panel_floats(whole, depth), b, depth, columns);
  for (i64 i = 0; i < columns; i += PANEL, scratch += panel_floats(whole, depth)) shrink(p->format, packed_at(p, k, j + i), scratch, depth);
}

bool gt_pack(const gt_packed *p, gt_matrix b) {
  const i64 scratch = p->format == expanded(p->format) ? 0 : WIDE_PANELS * panel_floats(expanded(p->format), p->slice);
  return gt_pool_run(pack_task, &(pack_job){*p, b}, ceil_div(p->depth, p->slice) * ceil_div(p->columns, PACK_COLUMNS), scratch);
}

#define EACH_VECTOR(count) UNROLL for (int v = 0; v < (count); v++)

INLINE void expand(gt_format f, float *to, const float *from, i64 depth) {
  const i64 steps = f == INT8 ? pairs_in(depth) : depth;
  vec multipliers[LINE_VECTORS] = {{0}};
  for (i64 k = 0; k < steps; k += 2, from += PANEL) {
    if (f == INT8 && k % BLOCK_PAIRS == 0) {
      EACH_VECTOR(LINE_VECTORS) multipliers[v] = load(from + v * LANES);
      from += PANEL;
    }
    EACH_VECTOR(LINE_VECTORS) {
      const vec both = load(from + v * LANES);
      store(to + k * PANEL + v * LANES, first_of(f, both, multipliers[v]));
      store(to + (k + 1) * PANEL + v * LANES, second_of(f, both, multipliers[v]));
    }
  }
  if (f == INT8) memcpy(to + steps * PANEL, from, PANEL * sizeof(float));
}

SIMD gt_panels gt_expand(const gt_packed *p, i64 k, i64 column, i64 columns, float *scratch) {
  const float *from = packed_at(p, k, column);
  if (p->format == expanded(p->format)) return (gt_panels){from, PANEL, p->apart};
  const i64 depth = min64(p->slice, p->depth - k), apart = panel_floats(expanded(p->format), depth);
  for (i64 j = 0; j * PANEL < columns; j++) {
    p->format == INT8 ? expand(INT8, scratch + j * apart, from + j * p->apart, depth)
                      : expand(BFLOAT16, scratch + j * apart, from + j * p->apart, depth);
  }
  return (gt_panels){scratch, PANEL, apart};
}

// One row reads this many vectors of panels side by side, which hides the latency of its sums.
enum { ROW_VECTORS = 4, ROW_AHEAD = 256 };

// add_slice adds one slice's product to totals, and moves from past it. For integers, a holds pairs.
INLINE void add_slice(gt_format f, arithmetic kind, const float *a, i64 depth, const float *from[ROW_VECTORS], vec totals[ROW_VECTORS],
                      bool first) {
  const bool halved = f != expanded(f);
  const i64 steps = kind == FLOATS ? depth : pairs_in(depth);
  vec sums[ROW_VECTORS] = {{0}}, multipliers[ROW_VECTORS] = {{0}};
  for (i64 k = 0; k < steps; k += halved ? 2 : 1) {
    if (f == INT8 && k % BLOCK_PAIRS == 0) EACH_VECTOR(ROW_VECTORS) multipliers[v] = load(from[v]), from[v] += PANEL;
    EACH_VECTOR(ROW_VECTORS) {
      const vec b = load(from[v]);
      if (v % LINE_VECTORS == 0) __builtin_prefetch(from[v] + ROW_AHEAD);
      sums[v] = add_product(kind, splat(a[k]), halved ? first_of(f, b, multipliers[v]) : b, sums[v]);
      if (halved) sums[v] = add_product(kind, splat(a[k + 1]), second_of(f, b, multipliers[v]), sums[v]);
      from[v] += PANEL;
    }
  }
  EACH_VECTOR(ROW_VECTORS) {
    if (kind != FLOATS) sums[v] = scaled(sums[v], a[steps], load(from[v])), from[v] += PANEL;
    totals[v] = first ? sums[v] : sums[v] + totals[v];
  }
}

// multiply_row takes a's slices a_apart from each other.
INLINE void multiply_row(gt_format f, arithmetic kind, const float *a, i64 a_apart, const gt_packed *p, i64 column, i64 columns, float *c) {
  for (i64 j = 0; j < columns; j += ROW_VECTORS * LANES) {
    const float *from[ROW_VECTORS], *slice = a;
    vec totals[ROW_VECTORS] = {{0}};
    EACH_VECTOR(ROW_VECTORS) {
      const i64 own = j + v * LANES < columns ? j + v * LANES : j;
      from[v] = p->data + (column + own) / PANEL * p->apart + own % PANEL;
    }
    for (i64 k = 0; k < p->depth; k += p->slice, slice += a_apart) {
      add_slice(f, kind, slice, min64(p->slice, p->depth - k), from, totals, k == 0);
    }
    EACH_VECTOR(ROW_VECTORS) store_n(c + j + v * LANES, totals[v], columns - j - v * LANES);
  }
}

SIMD void gt_multiply_stream(i64 rows, gt_matrix a, const gt_packed *p, i64 column, i64 columns, float *c, i64 c_row, float *scratch) {
  const gt_format f = p->format;
  const bool integers = expanded(f) == INT16;
  float *left = scratch + WIDE_PANELS * panel_floats(expanded(f), p->slice);
  const i64 apart = rows * left_stride(p->slice);
  for (i64 k = 0; integers && k < p->depth; k += p->slice) {
    gt_quantize_left(left + k / p->slice * apart, submatrix(a, 0, k), rows, min64(p->slice, p->depth - k));
  }
  if (rows == 1) {
    if (f == FLOAT32) return multiply_row(FLOAT32, FLOATS, a.data, p->slice, p, column, columns, c);
    if (f == BFLOAT16) return multiply_row(BFLOAT16, FLOATS, a.data, p->slice, p, column, columns, c);
    if (f == INT16) return multiply_row(INT16, PAIRS, left, apart, p, column, columns, c);
    if (gt_vnni) return multiply_row(INT8, VNNI_PAIRS, left, apart, p, column, columns, c);
    return multiply_row(INT8, PAIRS, left, apart, p, column, columns, c);
  }
  gt_lookahead ahead = {.pace = (float)(p->apart * sizeof(float)) / (float)(rows * (integers ? pairs_in(p->depth) : p->depth))};
  for (i64 j = 0; j < columns; j += PACK_COLUMNS) {
    const i64 count = min64(PACK_COLUMNS, columns - j);
    ahead.stream = j + count < columns ? (uintptr_t)packed_at(p, 0, column + j + count) : 0;
    for (i64 k = 0; k < p->depth; k += p->slice) {
      const i64 depth = min64(p->slice, p->depth - k);
      const gt_matrix slice = integers ? (gt_matrix){left + k / p->slice * apart, left_stride(depth), 1} : submatrix(a, 0, k);
      const gt_panels panels = gt_expand(p, k, column + j, count, scratch);
      (integers ? gt_pair_multiply : gt_panel_multiply)(rows, count, depth, slice, panels, c + j, c_row, k > 0, &ahead);
    }
  }
}
