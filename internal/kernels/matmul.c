// The matrix product. A task owns a block of the result and sums its depth in order,
// so how the result is cut into blocks does not change it.
#include "op.h"
#include "packed.h"

enum {
  FEW_ROWS = 4,          // up to here, packing b would cost more than the product
  ROW_STEP = 8,          // rows of b that such a product reads side by side
  RUN_PANELS = 128,      // and the most of each that one task takes
  TASK_READS = 1 << 15,  // floats of b that are worth another thread
  STREAM_ROWS = 48,      // up to here, packed weights take longer to read than to multiply
  SHORT_ROWS = 288,      // up to here one task takes every row, and packs its own columns of b
  TALL_BLOCK_ROWS = 48,  // beyond, b is packed once for all tasks
  TALL_BLOCK_PANELS = 32,
  SLAB_FLOATS = 1 << 20,  // of b are packed at a time
  TASK_WORK = 1 << 17,   // multiply-adds that are worth handing to another thread

  // The gradient of a small weight over many rows is cut along its depth instead.
  SMALL_RESULT = 1 << 16,
  PART_DEPTH = 1024,
  MAX_PARTS = 64,
};

typedef struct {
  i64 rows, columns, depth;
  gt_matrix a, b;
  float *c;
  i64 c_row;
  bool add;
  gt_epilogue epilogue;
  i64 block_rows, block_columns, column_blocks;
  gt_format format;
  i64 slice;          // the depth that is multiplied at a time
  gt_packed packed;   // b, unless each task packs its own
  i64 parts, further;  // further is how far past its depth a part looks ahead, into the next
} product;

// gather turns a block of a transposed a round. As it is, each step of the depth would need a cache line of its own.
static SIMD gt_matrix gather(float *to, gt_matrix a, i64 rows, i64 depth) {
  const i64 stride = odd_lines(depth);
  for (i64 k = 0; k < depth; k += LANES) {
    for (i64 i = 0; i < rows; i += LANES) {
      vec v[LANES];
      EACH_LANE(n) v[n] = load_n(a.data + min64(k + n, depth - 1) * a.column + i, rows - i);
      transpose(v);
      EACH_LANE(n) store(to + (i + n) * stride + k, v[n]);
    }
  }
  return (gt_matrix){to, stride, 1};
}

typedef struct {
  i64 row, column, rows, columns;
} block;

static block block_at(const product *p, i64 index) {
  i64 row = index / p->column_blocks * p->block_rows, column = index % p->column_blocks * p->block_columns;
  return (block){row, column, min64(p->block_rows, p->rows - row), min64(p->block_columns, p->columns - column)};
}

static void look_at_matrix(gt_lookahead *ahead, gt_matrix m, i64 rows, i64 columns, i64 blocks) {
  if (m.column == 1) {
    look_at_rows(ahead, m.data, rows, columns, m.row, blocks);
  } else {
    look_at_rows(ahead, m.data, columns, rows, m.column, blocks);
  }
}

// look_after_slice names the part of a that this thread will probably multiply after slice k of a block.
static void look_after_slice(gt_lookahead *ahead, const product *p, i64 index, i64 k, i64 blocks) {
  block now = block_at(p, index), next = now;
  if ((k += p->slice) >= p->depth + p->further) {
    k = 0;
    next = block_at(p, index + 1);
  }
  if (next.rows <= 0 || (k == 0 && next.row == now.row)) return;
  look_at_matrix(ahead, submatrix(p->a, next.row, k), next.rows, min64(p->slice, p->depth + p->further - k), blocks);
}

// look_after_columns names the part of b that a block needs after the columns from j on, of slice k.
static void look_after_columns(gt_lookahead *ahead, const product *p, block at, i64 k, i64 j, i64 blocks) {
  if ((j += PACK_COLUMNS) >= at.columns) j = 0, k += p->slice;
  if (k >= p->depth + p->further) return;
  const i64 depth = min64(p->slice, p->depth + p->further - k), columns = min64(PACK_COLUMNS, at.columns - j);
  if (p->packed.data) {
    look_at_rows(ahead, packed_at(&p->packed, k, at.column + j), ceil_div(columns, PANEL), panel_floats(p->format, depth),
                 p->packed.apart, blocks);
  } else {
    look_at_matrix(ahead, submatrix(p->b, k, at.column + j), depth, columns, blocks);
  }
}

static void finish(const product *p, block at) {
  const i64 corner = at.row * p->c_row + at.column;
  const gt_epilogue e = p->epilogue;
  gt_finish_rows(p->c + corner, p->c_row, at.rows, at.columns, e, at.column);
  if (e.curve) gt_curve_rows(e.curve, p->c + corner, e.curved + corner, at.rows, at.columns, p->c_row);
}

// own_panel_floats is the scratch in which a task packs its columns of b, or expands them.
static i64 own_panel_floats(const product *p) {
  return p->packed.data && p->format == expanded(p->format) ? 0 : PACK_COLUMNS / PANEL * panel_floats(expanded(p->format), p->slice);
}

static gt_panels panels_for(const product *p, i64 k, i64 column, i64 columns, float *own) {
  const i64 depth = min64(p->slice, p->depth - k);
  if (p->packed.data) return gt_expand(&p->packed, k, column, columns, own);
  const gt_panels panels = {own, PANEL, panel_floats(p->format, depth)};
  pack_panels(p->format, own, panels.apart, submatrix(p->b, k, column), depth, columns);
  return panels;
}

static void block_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  const block at = block_at(p, index);
  const bool integers = expanded(p->format) == INT16;
  float *c = p->c + at.row * p->c_row + at.column, *own_a = scratch + own_panel_floats(p);

  for (i64 k = 0; k < p->depth; k += p->slice) {
    const i64 depth = min64(p->slice, p->depth - k), blocks = max64(1, at.rows / PANEL_ROWS - 1);
    gt_matrix a = submatrix(p->a, at.row, k);
    if (integers) {
      a = gt_quantize_left(own_a, a, at.rows, depth);
    } else if (a.column != 1) {
      a = gather(own_a, a, at.rows, depth);
    }
    gt_lookahead ahead = {0};
    look_after_slice(&ahead, p, index, k, blocks * ceil_div(at.columns, PANEL));
    const i64 lines_of_a = ahead.lines_per_block, regions_of_a = ahead.count;
    for (i64 first = 0; first < at.columns; first += PACK_COLUMNS) {
      const i64 columns = min64(PACK_COLUMNS, at.columns - first);
      const gt_panels panels = panels_for(p, k, at.column + first, columns, scratch);
      if (!p->packed.data || at.rows == p->rows) {  // or else other tasks have b in the cache
        ahead.count = (int)min64(ahead.count, regions_of_a);
        ahead.lines_per_block = lines_of_a;
        look_after_columns(&ahead, p, at, k, first, blocks * ceil_div(columns, PANEL));
      }
      (integers ? gt_pair_multiply : gt_panel_multiply)(at.rows, columns, depth, a, panels, c + first, p->c_row, p->add || k > 0, &ahead);
      if (k + depth == p->depth) finish(p, (block){at.row, at.column + first, at.rows, columns});
    }
  }
}

static bool run_blocks(product *p, gt_task *task, i64 parts) {
  p->column_blocks = ceil_div(p->columns, p->block_columns);
  const i64 gathered = p->a.column != 1 ? round_up(p->block_rows, LINE) * odd_lines(p->slice) : 0;
  return gt_pool_run(task, p, parts * ceil_div(p->rows, p->block_rows) * p->column_blocks,
                     own_panel_floats(p) + (expanded(p->format) == INT16 ? left_floats(p->block_rows, p->slice) : gathered));
}

// part_task multiplies one range of the depth into a result of its own.
static void part_task(const void *job, i64 index, float *scratch) {
  product p = *(const product *)job;
  const i64 blocks = ceil_div(p.rows, p.block_rows) * p.column_blocks, part = index / blocks;
  i64 k = share(p.depth, p.parts, part);
  const i64 end = share(p.depth, p.parts, part + 1);
  p.further = blocks == 1 ? min64(p.slice, p.depth - end) : 0;
  p.depth = end - k;
  p.a = submatrix(p.a, 0, k);
  p.b = submatrix(p.b, k, 0);
  p.c += part * p.rows * p.columns;
  block_task(&p, index % blocks, scratch);
}

static bool in_parts(const product *whole, i64 parts) {
  product p = *whole;
  const i64 panels = ceil_div(p.columns, PANEL), across = gt_pool_split(parts, panels);
  p.parts = parts;
  p.epilogue = NO_EPILOGUE;
  p.block_rows = round_up(ceil_div(p.rows, gt_pool_split(parts * across, p.rows / (2 * PANEL_ROWS))), PANEL_ROWS);
  p.block_columns = PANEL * ceil_div(panels, across);
  p.slice = p.format == INT16 ? PANEL_DEPTH : PANEL_DEPTH / 2;
  if (!(p.c = gt_pool_shared(GT_SHARED_MATMUL, parts * p.rows * p.columns)) || !run_blocks(&p, part_task, parts) ||
      !gt_sum_parts(whole->c, p.c, parts, p.rows * p.columns)) {
    return false;
  }
  finish(whole, (block){0, 0, p.rows, p.columns});
  return true;
}

// columns_of_blocks cuts panels into about this many blocks, and if it can at multiples of what AVX-512 takes at once.
static i64 columns_of_blocks(i64 panels, i64 blocks) {
  const i64 each = ceil_div(panels, blocks);
  return PANEL * (each > 2 * WIDE_PANELS ? round_up(each, WIDE_PANELS) : each);
}

// multiply_tall packs b for all tasks, unless it came packed.
static bool multiply_tall(product *p) {
  const i64 panels = ceil_div(p->columns, PANEL), down = ceil_div(p->rows, TALL_BLOCK_ROWS);
  const i64 across = max64(ceil_div(panels, TALL_BLOCK_PANELS), gt_pool_split(down, panels));
  p->block_rows = TALL_BLOCK_ROWS;
  p->block_columns = columns_of_blocks(panels, across);
  if (!p->packed.data) {
    p->packed = packed_layout(p->format, p->depth, p->columns, p->slice);
    if (!(p->packed.data = gt_pool_shared(GT_SHARED_MATMUL, panels * p->packed.apart)) || !gt_pack(&p->packed, p->b)) return false;
  }
  return run_blocks(p, block_task, 1);
}

// in_slabs bounds the memory of a packed b. It cuts the depth only between slices, which changes no bit.
static bool in_slabs(const product *whole) {
  const i64 most_columns = max64(SLAB_FLOATS / whole->depth, 4 * PANEL_DEPTH);
  const i64 columns = round_up(ceil_div(whole->columns, ceil_div(whole->columns, most_columns)), PANEL);
  const i64 depth = round_up(ceil_div(whole->depth, ceil_div(whole->depth * columns, SLAB_FLOATS)), whole->slice);
  for (i64 j = 0; j < whole->columns; j += columns) {
    for (i64 k = 0; k < whole->depth; k += depth) {
      product p = *whole;
      p.columns = min64(columns, whole->columns - j);
      p.depth = min64(depth, whole->depth - k);
      p.a = submatrix(p.a, 0, k);
      if (p.packed.data) {
        p.packed.data = packed_at(&p.packed, k, j);
        p.packed.depth = p.depth;
      } else {
        p.b = submatrix(p.b, k, j);
      }
      p.c += j;
      p.add |= k > 0;
      if (p.epilogue.bias) p.epilogue.bias += j;
      if (p.epilogue.curve) p.epilogue.curved += j;
      if (k + depth < whole->depth) p.epilogue = NO_EPILOGUE;
      if (!multiply_tall(&p)) return false;
    }
  }
  return true;
}

// sum_rows adds multiples of b's rows to one row of the result, reading b in the order of memory.
INLINE void sum_rows(const float *a, i64 depth, gt_matrix b, i64 columns, float *c) {
  vec factors[ROW_STEP] = {{0}};
  UNROLL for (i64 k = 0; k < depth; k++) factors[k] = splat(a[k]);
  i64 j = 0;
  for (; j + LANES <= columns; j += LANES) {
    vec sum = load(c + j);
    UNROLL for (i64 k = 0; k < depth; k++) sum = mul_add(factors[k], load(b.data + k * b.row + j), sum);
    store(c + j, sum);
  }
  for (; j < columns; j++) {
    for (i64 k = 0; k < depth; k++) c[j] = __builtin_fmaf(a[k], b.data[k * b.row + j], c[j]);
  }
}

INLINE float dot(const float *a, const float *b, i64 depth) {
  vec sums[2 * LINE_VECTORS] = {{0}};
  i64 k = 0;
  for (; k + 2 * LINE <= depth; k += 2 * LINE) {
    UNROLL for (int i = 0; i < 2 * LINE_VECTORS; i++) sums[i] = mul_add(load(a + k + i * LANES), load(b + k + i * LANES), sums[i]);
  }
  UNROLL for (int i = 0; i < 2 * LINE_VECTORS; i++, k += LANES) {
    if (k < depth) sums[i] = mul_add(load_n(a + k, depth - k), load_n(b + k, depth - k), sums[i]);
  }
  UNROLL for (int i = 0; i < LINE_VECTORS; i++) sums[i] += sums[LINE_VECTORS + i];
  return sum_of_line(sums);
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
  finish(p, at);
}

static void stream_task(const void *job, i64 index, float *scratch) {
  const product *p = job;
  const block at = block_at(p, index);
  gt_multiply_stream(p->rows, p->a, &p->packed, at.column, at.columns, p->c + at.column, p->c_row, scratch);
  finish(p, at);
}

bool gt_matmul(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_right b, float *c, bool add, gt_epilogue epilogue) {
  product p = {rows, columns, depth, a, b.matrix, c, columns, add, epilogue};
  p.format = b.packed ? b.format : format_for(b.format, depth, columns);
  p.slice = slice_of(p.format, depth);
  const i64 panels = ceil_div(columns, PANEL), wanted = gt_pool_split(1, INT32_MAX);
  const i64 parts = part_count(depth, PART_DEPTH, MAX_PARTS);
  // Reading b is all the work of few rows. Each thread takes long runs of columns, which the processor fetches ahead.
  const i64 readers = clamp64(columns * depth / TASK_READS, 1, ceil_div(wanted, 2));

  if (b.packed) {
    p.packed = packed_layout(p.format, depth, columns, p.slice);
    p.packed.data = (float *)b.packed;
    if (rows <= STREAM_ROWS && a.column == 1 && !add) {
      p.block_rows = rows;
      p.block_columns = round_up(ceil_div(columns, readers * ceil_div(panels, readers * RUN_PANELS)), PACK_COLUMNS);
      p.column_blocks = ceil_div(columns, p.block_columns);
      return gt_pool_run(stream_task, &p, p.column_blocks, stream_floats(&p.packed, rows));
    }
  } else if (a.column != 1 && !add && parts > 1 && rows * columns <= SMALL_RESULT) {
    return in_parts(&p, parts);
  } else if (a.column == 1 && rows <= FEW_ROWS && p.format == FLOAT32) {
    p.block_rows = rows;
    p.block_columns = PANEL * ceil_div(panels, readers * ceil_div(panels, readers * RUN_PANELS));
    p.slice = 0;  // needs no scratch
    return run_blocks(&p, few_rows_task, 1);
  }
  if (rows > SHORT_ROWS) return in_slabs(&p);
  // Each task rounds all of a to integers, so those want few and wide tasks.
  const bool integers = expanded(p.format) == INT16;
  const i64 tasks = clamp64(rows * panels * PANEL * depth / TASK_WORK, 1, integers ? wanted : max64(8, wanted));
  p.block_columns = integers ? columns_of_blocks(panels, max64(tasks, ceil_div(panels, TALL_BLOCK_PANELS)))
                             : PANEL * clamp64(panels / tasks, 1, WIDE_PANELS);
  p.block_rows = round_up(ceil_div(rows, ceil_div(tasks, 2 * panels)), PANEL_ROWS);
  return run_blocks(&p, block_task, 1);
}

// With a curve, y is the curve of the result, and before is the result itself if that is asked for.
OP(MatMul, .inputs = {"a: float", "b: float", "bias: biases * float"}, .outputs = {"y: float", "before: befores * float"},
   .attrs = {"transpose_a: bool", "transpose_b: bool", "biases: int >= 0", "slope: float", "curve: int = 0",
             "befores: int >= 0 = 0", INTEGERS, PACKED}) {
  const bool ta = gt_bool(c, "transpose_a");
  const gt_tensor a = gt_input(c, 0, "the left matrix", 2);
  const gt_weights b = gt_weights_input(c, 1, "the right matrix", gt_bool(c, "transpose_b"));
  const i64 rows = a.shape.dims[ta], depth = a.shape.dims[!ta], columns = b.columns;
  gt_require(c, b.depth == depth, "a matrix of %lld columns cannot multiply one of %lld rows", (long long)depth, (long long)b.depth);
  gt_epilogue epilogue = {gt_last_input(c, 2, "bias", vector_of(columns)).data, gt_float(c, "slope"), gt_curve_of(c)};
  gt_require(c, gt_int(c, "befores") <= (epilogue.curve != NO_CURVE), "only a curve has a value before it, and only one");
  gt_tensor y = gt_output(c, 0, (gt_shape){2, {rows, columns}}, NO_TENSOR);
  gt_tensor result = gt_int(c, "befores") > 0 ? gt_output(c, 1, y.shape, NO_TENSOR) : y;
  epilogue.curved = y.data;
  if (result.count == 0) return;
  if (depth == 0) {
    clear(result);
    finish(&(product){.c = result.data, .c_row = columns, .epilogue = epilogue}, (block){0, 0, rows, columns});
    return;
  }
  gt_computed(c, gt_matmul(rows, columns, depth, matrix_of(a, ta), b.right, result.data, false, epilogue));
}
