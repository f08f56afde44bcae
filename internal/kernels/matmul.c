// The matrix product. A task owns a block of the result and sums its depth in order,
// so how the result is cut into blocks does not change it.
#include "op.h"
#include "panel.h"

enum {
  FEW_ROWS = 4,          // up to here, packing b would cost more than the product
  ROW_STEP = 8,          // rows of b that such a product reads side by side
  SHORT_ROWS = 288,      // up to here one task takes every row, and packs its own columns of b
  TALL_BLOCK_ROWS = 48,  // beyond, b is packed once for all tasks
  PACK_COLUMNS = 4 * PANEL,
  TASK_WORK = 1 << 17,  // multiply-adds that are worth handing to another thread

  // The gradient of a small weight over many rows is cut along its depth instead.
  SMALL_RESULT = 1 << 15,
  PART_DEPTH = 1024,
  MAX_PARTS = 32,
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
  i64 parts;
} product;

static float *packed_at(const product *p, i64 k, i64 column) {
  return p->packed + k * round_up(p->columns, PANEL) + column * min64(p->slice, p->depth - k);
}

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
    for (i64 i = 0; i < rows; i += LANES) store(to + k * stride + i, load_n(from + i, rows - i));
  }
  return (gt_matrix){to, 1, stride};
}

typedef struct {
  i64 row, column, rows, columns;
} block;

static block block_at(const product *p, i64 index) {
  i64 row = index / p->column_blocks * p->block_rows, column = index % p->column_blocks * p->block_columns;
  return (block){row, column, min64(p->block_rows, p->rows - row), min64(p->block_columns, p->columns - column)};
}

// lookahead_after names the part of a tall a that this thread will probably multiply after slice k of a block.
static gt_lookahead lookahead_after(const product *p, i64 index, i64 k) {
  block now = block_at(p, index), next = now;
  i64 blocks = ceil_div(now.columns, PANEL) * max64(1, now.rows / PANEL_ROWS - 1);
  gt_lookahead ahead = {0};
  if ((k += p->slice) >= p->depth) {
    k = 0;
    next = block_at(p, index + 1);
  }
  if (!p->packed || next.rows <= 0 || (k == 0 && next.row == now.row)) return ahead;
  gt_matrix a = submatrix(p->a, next.row, k);
  i64 depth = min64(p->slice, p->depth - k);
  if (a.column == 1) {
    look_at_rows(&ahead, a.data, next.rows, depth, a.row, blocks);
  } else {
    look_at_rows(&ahead, a.data, depth, next.rows, a.column, blocks);
  }
  return ahead;
}

static void block_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  const block at = block_at(p, index);
  float *c = p->c + at.row * p->columns + at.column;
  float *own_panels = scratch, *own_a = scratch + (p->packed ? 0 : p->slice * p->block_columns);

  for (i64 k = 0; k < p->depth; k += p->slice) {
    i64 depth = min64(p->slice, p->depth - k);
    gt_matrix a = submatrix(p->a, at.row, k);
    if (a.column != 1) a = gather(own_a, a, at.rows, depth);
    if (!p->packed) gt_panel_pack(own_panels, submatrix(p->b, k, at.column), depth, at.columns);
    const float *panels = p->packed ? packed_at(p, k, at.column) : own_panels;
    gt_lookahead ahead = lookahead_after(p, index, k);
    for (i64 j = 0; j < at.columns; j += PANEL) {
      gt_panel_multiply(at.rows, at.columns - j, depth, a, panels + j * depth, PANEL, c + j, p->columns, p->add || k > 0,
                        &ahead);
    }
  }
  gt_finish_rows(c, p->columns, at.rows, at.columns, p->epilogue, at.column);
}

static bool run_blocks(product *p, gt_task *task, i64 parts) {
  p->column_blocks = ceil_div(p->columns, p->block_columns);
  i64 scratch = p->slice * ((p->packed ? 0 : p->block_columns) + (p->a.column != 1 ? p->block_rows + 2 * LANES : 0));
  return gt_pool_run(task, p, parts * ceil_div(p->rows, p->block_rows) * p->column_blocks, scratch);
}

// part_task multiplies one range of the depth into a result of its own.
static void part_task(const void *job, i64 part, float *scratch) {
  product p = *(const product *)job;
  i64 k = share(p.depth, p.parts, part);
  p.depth = share(p.depth, p.parts, part + 1) - k;
  p.a = submatrix(p.a, 0, k);
  p.b = submatrix(p.b, k, 0);
  p.c += part * p.rows * p.columns;
  block_task(&p, 0, scratch);
}

static bool in_parts(product p, i64 parts) {
  float *c = p.c;
  const gt_epilogue epilogue = p.epilogue;
  p.parts = parts;
  p.epilogue = NO_EPILOGUE;
  p.block_rows = p.rows;
  p.block_columns = round_up(p.columns, PANEL);
  p.slice = PANEL_DEPTH / 2;
  if (!(p.c = gt_pool_shared(GT_SHARED_MATMUL, parts * p.rows * p.columns)) || !run_blocks(&p, part_task, parts) ||
      !gt_sum_parts(c, p.c, parts, p.rows * p.columns)) {
    return false;
  }
  gt_finish_rows(c, p.columns, p.rows, p.columns, epilogue, 0);
  return true;
}

// sum_rows adds multiples of b's rows to one row of the result, reading b in the order of memory.
INLINE void sum_rows(const float *a, i64 depth, gt_matrix b, i64 columns, float *c) {
  vec factors[ROW_STEP] = {{0}};
  UNROLL for (i64 k = 0; k < depth; k++) factors[k] = splat(a[k]);
  i64 j = 0;
  for (; j + LANES <= columns; j += LANES) {
    vec sum = load(c + j);
    UNROLL for (i64 k = 0; k < depth; k++) sum += factors[k] * load(b.data + k * b.row + j);
    store(c + j, sum);
  }
  for (; j < columns; j++) {
    for (i64 k = 0; k < depth; k++) c[j] += a[k] * b.data[k * b.row + j];
  }
}

INLINE float dot(const float *a, const float *b, i64 depth) {
  vec sums[4] = {{0}};
  i64 k = 0;
  for (; k + 4 * LANES <= depth; k += 4 * LANES) {
    UNROLL for (int i = 0; i < 4; i++) sums[i] += load(a + k + i * LANES) * load(b + k + i * LANES);
  }
  for (; k < depth; k += LANES) sums[0] += load_n(a + k, depth - k) * load_n(b + k, depth - k);
  vec v = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  return ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
}

static SIMD void few_rows_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  const block at = block_at(p, index);
  const gt_matrix a = p->a, b = submatrix(p->b, 0, at.column);
  float *c = p->c + at.column;
  for (i64 i = 0; i < p->rows && !p->add; i++) memset(c + i * p->columns, 0, at.columns * sizeof(float));
  for (i64 j = 0; b.column != 1 && j < at.columns; j++) {
    for (i64 i = 0; i < p->rows; i++) c[i * p->columns + j] += dot(a.data + i * a.row, b.data + j * b.column, p->depth);
  }
  for (i64 k = 0; b.column == 1 && k < p->depth; k += ROW_STEP) {
    for (i64 i = 0; i < p->rows; i++) {
      if (k + ROW_STEP <= p->depth) {
        sum_rows(a.data + i * a.row + k, ROW_STEP, submatrix(b, k, 0), at.columns, c + i * p->columns);
      } else {
        sum_rows(a.data + i * a.row + k, p->depth - k, submatrix(b, k, 0), at.columns, c + i * p->columns);
      }
    }
  }
  gt_finish_rows(c, p->columns, p->rows, at.columns, p->epilogue, at.column);
}

bool gt_matmul(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_matrix b, float *c, bool add, gt_epilogue epilogue) {
  product p = {rows, columns, depth, a, b, c, add, epilogue};
  const i64 slices = ceil_div(depth, PANEL_DEPTH), panels = ceil_div(columns, PANEL);
  const i64 tasks = clamp64(rows * panels * PANEL * depth / TASK_WORK, 1, 8), parts = part_count(depth, PART_DEPTH, MAX_PARTS);
  p.slice = min64(depth, round_up(ceil_div(depth, slices), LANES));

  if (a.column != 1 && !add && parts > 1 && rows * columns <= SMALL_RESULT) return in_parts(p, parts);
  if (a.column == 1 && rows <= FEW_ROWS) {
    p.block_rows = rows;  // and long runs of columns, which the processor fetches ahead
    p.block_columns = PANEL * max64(ceil_div(panels, tasks), min64(64, ceil_div(panels, min64(tasks, 2))));
    p.slice = 0;  // needs no scratch
    return run_blocks(&p, few_rows_task, 1);
  }
  if (rows <= SHORT_ROWS) {
    p.block_columns = PANEL * min64(ceil_div(panels, tasks), 4);
    p.block_rows = round_up(ceil_div(rows, max64(1, tasks / (2 * panels))), PANEL_ROWS);
    return run_blocks(&p, block_task, 1);
  }
  p.block_rows = TALL_BLOCK_ROWS;
  p.block_columns = PANEL * ceil_div(panels, ceil_div(panels, 16));
  p.packed = gt_pool_shared(GT_SHARED_MATMUL, depth * panels * PANEL);
  return p.packed && gt_pool_run(pack_task, &p, ceil_div(depth, p.slice) * ceil_div(columns, PACK_COLUMNS), 0) &&
         run_blocks(&p, block_task, 1);
}

static gt_matrix matrix_of(gt_tensor t, bool transposed) {
  return transposed ? (gt_matrix){t.data, 1, t.shape.dims[1]} : (gt_matrix){t.data, t.shape.dims[1], 1};
}

OP(MatMul, .inputs = {"a: float", "b: float", "bias: biases * float"}, .outputs = {"y: float"},
   .attrs = {"transpose_a: bool", "transpose_b: bool", "biases: int >= 0", "slope: float"}) {
  const bool ta = gt_bool(c, "transpose_a"), tb = gt_bool(c, "transpose_b");
  gt_tensor a = gt_input(c, 0, "the left matrix", 2), b = gt_input(c, 1, "the right matrix", 2);
  const i64 rows = a.shape.dims[ta], depth = a.shape.dims[!ta], columns = b.shape.dims[!tb];
  gt_require(c, b.shape.dims[tb] == depth, "a matrix of %lld columns cannot multiply one of %lld rows", (long long)depth,
             (long long)b.shape.dims[tb]);
  gt_epilogue epilogue = {gt_last_input(c, 2, "bias", vector_of(columns)).data, gt_float(c, "slope")};
  gt_tensor y = gt_output(c, 0, (gt_shape){2, {rows, columns}}, NO_TENSOR);
  if (y.count == 0) return;
  if (depth == 0) {
    clear(y);
    gt_finish_rows(y.data, columns, rows, columns, epilogue, 0);
    return;
  }
  gt_computed(c, gt_matmul(rows, columns, depth, matrix_of(a, ta), matrix_of(b, tb), y.data, false, epilogue));
}
