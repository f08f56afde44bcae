// The inner loop of every matrix product and convolution. A panel is a matrix of 16 columns.
#ifndef GRAPHTRAIN_PANEL_H
#define GRAPHTRAIN_PANEL_H

#include "compute.h"

enum {
  PANEL = LINE,
  PANEL_ROWS = 6,     // 6 by 16 sums fill three quarters of the vector registers, of AVX2 and of NEON
  PANEL_DEPTH = 256,  // a panel this deep takes half of the first-level cache
  WIDE_PANELS = 4,    // that AVX-512 multiplies at once: with one, every multiply-add waits for a load of its own
};

// Panels lie side by side in a matrix, or one after another if they are packed.
typedef struct {
  const float *data;
  i64 row, apart;
} gt_panels;

static inline gt_panels packed_panels(const float *data, i64 depth) { return (gt_panels){data, PANEL, depth * PANEL}; }
static inline gt_panels panels_of(const float *data, i64 row) { return (gt_panels){data, row, PANEL}; }

// A lookahead is memory that will be needed soon. A product fetches a few lines of it for each block of rows,
// so that waiting for memory overlaps with arithmetic.
typedef struct {
  struct gt_region {
    const float *row;
    i64 done, width, stride, rows;
  } regions[4];
  int count;  // the last region is fetched first
  i64 lines_per_block;
  // Few rows finish a block too soon for that. They fetch a stream instead, in their inner loop: this many bytes
  // for each step of a row of a panel.
  uintptr_t stream;
  float pace;
} gt_lookahead;

// look_at_rows adds rows of width floats, to be fetched over this many blocks.
static inline void look_at_rows(gt_lookahead *ahead, const float *data, i64 rows, i64 width, i64 stride, i64 blocks) {
  if (rows <= 0 || width <= 0) return;
  ahead->regions[ahead->count++] = (struct gt_region){data, 0, width, stride, rows};
  ahead->lines_per_block += ceil_div(rows * ceil_div(width, PANEL), blocks);
}

// look_at_range adds floats begin to end of data, unless that is NULL.
static inline void look_at_range(gt_lookahead *ahead, const float *data, i64 begin, i64 end, i64 blocks) {
  if (data) look_at_rows(ahead, data + begin, 1, end - begin, 0, blocks);
}

static inline void fetch_some(gt_lookahead *ahead) {
  if (!ahead || ahead->count == 0) return;
  struct gt_region *r = &ahead->regions[ahead->count - 1];
  const float *row = r->row;
  i64 done = r->done, width = r->width;
  for (i64 lines = ahead->lines_per_block; lines > 0; lines--) {
    __builtin_prefetch(row + done, 0, 2);
    if ((done += PANEL) < width) continue;
    if (--r->rows == 0) {
      ahead->count--;
      return;
    }
    row += r->stride;
    done = 0;
  }
  r->row = row;
  r->done = done;
}

// gt_panel_multiply sets c (rows by columns) to a times b, or adds that to it.
// All 16 columns of the last panel must be readable. ahead may be NULL.
void gt_panel_multiply(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_panels b, float *c, i64 c_row, bool add,
                       gt_lookahead *ahead);

// gt_pair_multiply is gt_panel_multiply for the integers of quantize.h.
void gt_pair_multiply(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_panels b, float *c, i64 c_row, bool add,
                      gt_lookahead *ahead);

// gt_panel_pack copies b (depth by columns) into consecutive panels of depth rows, padded with zeros.
void gt_panel_pack_apart(float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns);
static inline void gt_panel_pack(float *panels, gt_matrix b, i64 depth, i64 columns) {
  gt_panel_pack_apart(panels, depth * PANEL, b, depth, columns);
}

// gt_finish_rows applies an epilogue to c, whose first column has the bias at index first_column.
void gt_finish_rows(float *c, i64 c_row, i64 rows, i64 columns, gt_epilogue epilogue, i64 first_column);

// gt_sum_parts sets sum to the total of consecutive arrays of count floats, in order, on the pool.
bool gt_sum_parts(float *sum, const float *parts, i64 part_count, i64 count);

static inline gt_matrix transposed(gt_matrix m) { return (gt_matrix){m.data, m.column, m.row}; }

static inline gt_matrix submatrix(gt_matrix m, i64 row, i64 column) {
  return (gt_matrix){m.data + row * m.row + column * m.column, m.row, m.column};
}

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

INLINE void transpose(vec v[LANES]) {
#if LANES == 16
  UNROLL for (int round = 0; round < 4; round++) {
    vec s[LANES];
    UNROLL for (int i = 0; i < LANES / 2; i++) {
      s[2 * i] = SHUFFLE(v[i], v[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      s[2 * i + 1] = SHUFFLE(v[i], v[i + 8], 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    EACH_LANE(i) v[i] = s[i];
  }
#elif LANES == 4
  vec s0 = SHUFFLE(v[0], v[1], 0, 4, 1, 5), s1 = SHUFFLE(v[0], v[1], 2, 6, 3, 7);
  vec s2 = SHUFFLE(v[2], v[3], 0, 4, 1, 5), s3 = SHUFFLE(v[2], v[3], 2, 6, 3, 7);
  v[0] = SHUFFLE(s0, s2, 0, 1, 4, 5);
  v[1] = SHUFFLE(s0, s2, 2, 3, 6, 7);
  v[2] = SHUFFLE(s1, s3, 0, 1, 4, 5);
  v[3] = SHUFFLE(s1, s3, 2, 3, 6, 7);
#else
  vec s[LANES], t[LANES];
  UNROLL for (int i = 0; i < LANES; i += 2) {
    s[i] = SHUFFLE(v[i], v[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    s[i + 1] = SHUFFLE(v[i], v[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
  UNROLL for (int i = 0; i < 4; i++) {
    int from = i / 2 * 4 + i % 2;
    t[2 * i] = SHUFFLE(s[from], s[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    t[2 * i + 1] = SHUFFLE(s[from], s[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
  UNROLL for (int i = 0; i < 4; i++) {
    v[i] = SHUFFLE(t[i], t[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    v[i + 4] = SHUFFLE(t[i], t[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
#endif
}

#endif
