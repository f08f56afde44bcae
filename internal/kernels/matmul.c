// The matrix product. A task owns a block of the result and sums its whole depth in order,
// so how the result is cut into blocks does not change it.
#include "panel.h"

enum {
  SHORT_ROWS = 288,      // up to here one task takes every row, and packs its own columns of b
  TALL_BLOCK_ROWS = 48,  // beyond, b is packed once for all tasks
  TASK_WORK = 1 << 17,   // multiply-adds that are worth handing to another thread
};

typedef struct {
  i64 rows, columns, depth;
  gt_matrix a, b;
  float *c;
  bool add;
  gt_epilogue epilogue;
  i64 block_rows, block_columns, column_blocks;
  i64 slice;      // the depth that is multiplied at a time
  float *packed;  // all of b, slice after slice, or NULL
} product;

static float *packed_at(const product *p, i64 k, i64 column) {
  return p->packed + k * round_up(p->columns, PANEL) + column * min64(p->slice, p->depth - k);
}

enum { PACK_COLUMNS = 4 * PANEL };

static void pack_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  i64 across = ceil_div(p->columns, PACK_COLUMNS), k = index / across * p->slice, j = index % across * PACK_COLUMNS;
  gt_panel_pack(packed_at(p, k, j), submatrix(p->b, k, j), min64(p->slice, p->depth - k),
                min64(PACK_COLUMNS, p->columns - j));
}

// gather copies a block of a transposed a, whose columns would otherwise compete for the same cache sets.
static SIMD gt_matrix gather(float *to, gt_matrix a, i64 rows, i64 depth) {
  i64 stride = round_up(rows, LANES) | LANES;
  for (i64 k = 0; k < depth; k++) {
    const float *from = a.data + k * a.column;
    for (i64 i = 0; i < rows; i += LANES) {
      __builtin_prefetch(from + 8 * a.column + i);
      store(to + k * stride + i, load_n(from + i, rows - i));
    }
  }
  return (gt_matrix){to, 1, stride};
}

static void block_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  i64 row = index / p->column_blocks * p->block_rows, column = index % p->column_blocks * p->block_columns;
  i64 rows = min64(p->block_rows, p->rows - row), columns = min64(p->block_columns, p->columns - column);
  float *c = p->c + row * p->columns + column;
  float *own_panels = scratch, *own_a = scratch + (p->packed ? 0 : p->slice * p->block_columns);

  for (i64 k = 0; k < p->depth; k += p->slice) {
    i64 depth = min64(p->slice, p->depth - k);
    gt_matrix a = submatrix(p->a, row, k);
    if (a.column != 1) a = gather(own_a, a, rows, depth);
    if (!p->packed) gt_panel_pack(own_panels, submatrix(p->b, k, column), depth, columns);
    const float *panels = p->packed ? packed_at(p, k, column) : own_panels;
    for (i64 j = 0; j < columns; j += PANEL) {
      gt_panel_multiply(rows, columns - j, depth, a, panels + j * depth, PANEL, c + j, p->columns, p->add || k > 0, NULL);
    }
  }
  gt_finish_rows(c, p->columns, rows, columns, p->epilogue, column);
}

bool gt_matmul(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_matrix b, float *c, bool add, gt_epilogue epilogue) {
  product p = {rows, columns, depth, a, b, c, add, epilogue};
  i64 slices = ceil_div(depth, PANEL_DEPTH), panels = ceil_div(columns, PANEL);
  p.slice = min64(depth, round_up(ceil_div(depth, slices), LANES));

  if (rows > SHORT_ROWS) {
    p.block_rows = TALL_BLOCK_ROWS;
    p.block_columns = PANEL * ceil_div(panels, ceil_div(panels, 16));
    p.packed = gt_pool_shared(GT_SHARED_MATMUL, depth * panels * PANEL);
    if (!p.packed || !gt_pool_run(pack_task, &p, ceil_div(depth, p.slice) * ceil_div(columns, PACK_COLUMNS), 0)) {
      return false;
    }
  } else {
    i64 tasks = clamp64(rows * panels * PANEL * depth / TASK_WORK, 1, 8);
    p.block_columns = PANEL * min64(ceil_div(panels, tasks), 4);
    p.block_rows = round_up(ceil_div(rows, max64(1, tasks / (2 * panels))), PANEL_ROWS);
  }
  p.column_blocks = ceil_div(columns, p.block_columns);
  i64 scratch = p.slice * ((p.packed ? 0 : p.block_columns) + (a.column != 1 ? p.block_rows + 2 * LANES : 0));
  return gt_pool_run(block_task, &p, ceil_div(rows, p.block_rows) * p.column_blocks, scratch);
}
