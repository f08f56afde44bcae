#include "quantize.h"

// A block of sums fills three quarters of the registers. A short one is just large enough to hide a multiply-add's latency.
#if LANES == 16
enum { MOST_PANELS = WIDE_PANELS, MOST_ROWS = 2 * PANEL_ROWS };
INLINE int block_rows(int panels) { return panels == 4 ? PANEL_ROWS : panels == 3 ? 8 : MOST_ROWS; }
INLINE int short_rows(int panels) { return (8 + panels - 1) / panels; }
#else
enum { MOST_PANELS = 1, MOST_ROWS = PANEL_ROWS };
INLINE int block_rows(int panels) { return PANEL_ROWS; }
INLINE int short_rows(int panels) { return 4; }
#endif

// steps is the depth, or half of it for pairs.
typedef struct {
  i64 rows, steps;
  gt_matrix a;
  gt_panels b;
  float *c;
  i64 c_row;
  bool add;
  gt_lookahead *ahead;
} strip;

#define EACH_ROW UNROLL_FULLY for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLL for (int j = 0; j < panels * LINE_VECTORS; j++)

INLINE vec vector_at(gt_panels b, int j) { return load(b.data + j / LINE_VECTORS * b.apart + j % LINE_VECTORS * LANES); }

// multiply_block keeps its sums in registers, so all before s must be constants where it is inlined.
// A short block repeats its last row, if s has too few.
INLINE void multiply_block(arithmetic kind, int rows, int panels, bool is_short, bool streams, strip s) {
  vec sums[MOST_ROWS][MOST_PANELS * LINE_VECTORS], row[MOST_PANELS * LINE_VECTORS];
  const float *from[MOST_ROWS];
  const int sharing = is_short ? 1 : 3;  // rows that are reached from one register
  const int lines = panels > 1 ? 2 : 1, line_bytes = LINE * sizeof(float);
  uintptr_t stream = streams ? s.ahead->stream : 0;
  const i64 pace = streams ? min64(lines * line_bytes, (i64)(s.ahead->pace * (float)(min64(rows, s.rows) * panels)) + 1) : 0;
  if (streams) s.ahead->stream += pace * s.steps;
  for (int i = 0; !streams && i < rows * panels / PANEL_ROWS; i++) fetch_some(s.ahead);
  EACH_ROW {
    EACH_VECTOR sums[i][j] = splat(0);
    UNROLL for (int j = 0; j < panels; j++) __builtin_prefetch(s.c + i * s.c_row + j * PANEL);
    if (i % sharing == 0) from[i] = s.a.data + (is_short ? min64(i, s.rows - 1) : i) * s.a.row;
  }
#if LANES < 16
  _Pragma("GCC unroll 2")
#endif
  do {
    EACH_VECTOR row[j] = vector_at(s.b, j);
    EACH_ROW {
      const vec factor = splat(from[i - i % sharing][i % sharing * s.a.row]);
      EACH_VECTOR sums[i][j] = add_product(kind, factor, row[j], sums[i][j]);
    }
    EACH_ROW if (i % sharing == 0) from[i] += s.a.column;
    s.b.data += s.b.row;
    UNROLL for (int i = 0; streams && i < lines; i++) __builtin_prefetch((const void *)(stream + i * line_bytes), 0, 2);
    stream += pace;
  } while (--s.steps > 0);
  EACH_ROW {
    if (is_short && i >= s.rows) break;
    EACH_VECTOR {
      float *to = s.c + i * s.c_row + j * LANES;
      vec sum = sums[i][j];
      if (kind != FLOATS) sum = scaled(sum, from[i - i % sharing][i % sharing * s.a.row], vector_at(s.b, j));
      store(to, s.add ? sum + load(to) : sum);
    }
  }
}

INLINE void skip_rows(strip *s, int rows) {
  s->rows -= rows;
  s->a.data += rows * s->a.row;
  s->c += rows * s->c_row;
}

INLINE void multiply_rows(arithmetic kind, int panels, bool streams, strip s) {
  const int rows = block_rows(panels), few = short_rows(panels);
  for (; s.rows == rows || (s.rows > rows && s.rows > 2 * few); skip_rows(&s, rows)) {
    multiply_block(kind, rows, panels, false, streams, s);
  }
  for (; s.rows > 0; skip_rows(&s, few)) multiply_block(kind, few, panels, true, streams, s);
}

INLINE void multiply_panels(arithmetic kind, const strip *s, i64 panels) {
  if (panels == MOST_PANELS && s->ahead && s->ahead->stream) return multiply_rows(kind, MOST_PANELS, true, *s);
  if (MOST_PANELS == 1 || panels == 1) return multiply_rows(kind, 1, false, *s);
  if (panels == 2) return multiply_rows(kind, 2, false, *s);
  panels == 3 ? multiply_rows(kind, 3, false, *s) : multiply_rows(kind, 4, false, *s);
}

#define MULTIPLIER static SIMD __attribute__((noinline)) void
typedef void multiplier(const strip *s, i64 panels);
MULTIPLIER multiply_floats(const strip *s, i64 panels) { multiply_panels(FLOATS, s, panels); }
MULTIPLIER multiply_pairs(const strip *s, i64 panels) { multiply_panels(PAIRS, s, panels); }
MULTIPLIER multiply_with_vnni(const strip *s, i64 panels) { multiply_panels(VNNI_PAIRS, s, panels); }

INLINE void multiply_columns(multiplier *multiply, strip s, i64 columns) {
  while (columns >= PANEL) {
    const i64 left = columns / PANEL, panels = left == WIDE_PANELS + 1 ? WIDE_PANELS - 1 : min64(WIDE_PANELS, left);
    const i64 taken = min64(panels, MOST_PANELS);
    multiply(&s, taken);
    columns -= taken * PANEL;
    s.b.data += taken * s.b.apart;
    s.c += taken * PANEL;
  }
  enum { BLOCK = 4 * PANEL_ROWS };
  float whole[BLOCK * PANEL];
  for (; columns > 0 && s.rows > 0; skip_rows(&s, BLOCK)) {
    const i64 count = min64(BLOCK, s.rows);
    multiply(&(strip){count, s.steps, s.a, s.b, whole, PANEL, false, s.ahead}, 1);
    for (i64 i = 0; i < count; i++) {
      for (i64 j = 0; j < columns; j += LANES) {
        float *to = s.c + i * s.c_row + j;
        vec sum = load(whole + i * PANEL + j);
        store_n(to, s.add ? sum + load_n(to, columns - j) : sum, columns - j);
      }
    }
  }
}

SIMD void gt_panel_multiply(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_panels b, float *c, i64 c_row, bool add,
                            gt_lookahead *ahead) {
  multiply_columns(multiply_floats, (strip){rows, depth, a, b, c, c_row, add, ahead}, columns);
}

SIMD void gt_pair_multiply(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_panels b, float *c, i64 c_row, bool add,
                           gt_lookahead *ahead) {
  multiply_columns(gt_vnni ? multiply_with_vnni : multiply_pairs, (strip){rows, pairs_in(depth), a, b, c, c_row, add, ahead}, columns);
}

static SIMD void pack_rows(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns) {
  enum { AHEAD = 12 };  // rows lie too far apart for the processor to fetch them unasked
  for (i64 k = 0; k < depth; k++) {
    const float *row = b.data + k * b.row;
    for (i64 j = 0; j < columns; j += PANEL) {
      float *to = panels + j / PANEL * apart + k * PANEL;
      __builtin_prefetch(row + AHEAD * b.row + j);
      UNROLL for (int i = 0; i < PANEL; i += LANES) store(to + i, load_n(row + j + i, columns - j - i));
    }
  }
}

static SIMD void pack_columns(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns) {
  for (i64 j = 0; j < round_up(columns, PANEL); j += LANES) {
    float *to = panels + j / PANEL * apart + j % PANEL;
    const float *from = b.data + j * b.column;
    i64 k = 0;
    for (; j + LANES <= columns && k + LANES <= depth; k += LANES) {
      vec v[LANES];
      EACH_LANE(i) v[i] = load(from + i * b.column + k);
      transpose(v);
      EACH_LANE(i) store(to + (k + i) * PANEL, v[i]);
    }
    for (; k < depth; k++) {
      store(to + k * PANEL, splat(0));
      for (i64 i = 0; i < min64(LANES, columns - j); i++) to[k * PANEL + i] = from[i * b.column + k];
    }
  }
}

void gt_panel_pack_apart(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns) {
  (b.column == 1 ? pack_rows : pack_columns)(panels, apart, b, depth, columns);
}

SIMD void gt_finish_rows(float *c, i64 c_row, i64 rows, i64 columns, gt_epilogue epilogue, i64 first_column) {
  if (!epilogue.bias && epilogue.slope == NO_ACTIVATION) return;
  enum { ROWS = 4 };  // more would compete for the same cache sets
  for (i64 first = 0; first < rows; first += ROWS) {
    for (i64 j = 0; j < columns; j += LANES) {
      const i64 n = columns - j;
      const vec bias = epilogue.bias ? load_n(epilogue.bias + first_column + j, n) : splat(0);
      float *p = c + first * c_row + j;
      UNROLL for (i64 i = 0; i < ROWS; i++, p += c_row) {
        if (first + i < rows) store_n(p, activate(load_n(p, n) + bias, epilogue.slope), n);
      }
    }
  }
}

enum { SUM_GRAIN = 2048 };

typedef struct {
  float *sum;
  const float *parts;
  i64 part_count, count;
} sum_job;

static SIMD void sum_task(const void *job, i64 index, float *scratch) {
  const sum_job *s = job;
  i64 begin = index * SUM_GRAIN, end = min64(s->count, begin + SUM_GRAIN);
  memcpy(s->sum + begin, s->parts + begin, (end - begin) * sizeof(float));
  for (i64 p = 1; p < s->part_count; p++) {
    const float *part = s->parts + p * s->count;
    for (i64 i = begin; i < end; i += LANES) {
      store_n(s->sum + i, load_n(s->sum + i, end - i) + load_n(part + i, end - i), end - i);
    }
  }
}

bool gt_sum_parts(float *sum, const float *parts, i64 part_count, i64 count) {
  return gt_pool_run(sum_task, &(sum_job){sum, parts, part_count, count}, ceil_div(count, SUM_GRAIN), 0);
}
