// Convolution of any size and stride as a matrix product: the patch under each output pixel becomes one row.
#include "packed.h"

enum {
  BLOCK_PIXELS = 96,               // patches that one task holds at a time
  MAX_PARTS = 32,
  NARROW_FILTER_FLOATS = 1 << 16,  // up to here, each part can afford its own sum of the filter's gradient
  WAVE_FLOATS = 1 << 21,           // patches that a wide filter multiplies at a time
};

typedef struct {
  gt_window s;
  i64 depth, stride;  // the floats in a patch, and from one patch to the next
  i64 image_pixels, pixels, parts;
  const float *x, *dy;
  float *y, *dx;
  gt_epilogue epilogue;
  gt_format format;  // narrow: that of the products,
  gt_panels panels;  // the packed filter,
  float *part_sums;  // and each part's sum of its gradient
  i64 wave_first, wave_pixels;
  float *wave;
  // For many threads, each part of a backward pass is cut: the filter's gradient by panels, and dx by images.
  // Without either, one task does both. A wave's dx is cut by the rows of an image.
  i64 dw_cuts, dx_cuts;
} plan;

static plan plan_for(const gt_window *s, const float *x) {
  i64 depth = s->rows * s->columns * s->channels, image_pixels = s->out_height * s->out_width;
  // Rows of a patch are copied in whole vectors, so the last may spill.
  i64 stride = round_up(depth + 2 * LINE, PANEL) | PANEL;
  return (plan){*s, depth, stride, image_pixels, s->batch * image_pixels, .x = x,
                .format = format_for(s->format, depth, s->out_channels)};
}

// A run is consecutive output pixels of one row. Their patches start at row top of x, which is at index offset.
typedef struct {
  i64 image, y, x, count;
  i64 top, offset;
} run;

static inline run run_from(const gt_window *s, i64 pixel, i64 end) {
  i64 row = pixel / s->out_width, x = pixel % s->out_width, image = row / s->out_height, y = row % s->out_height;
  i64 top = y * s->stride_y - s->pad_top;
  return (run){image, y, x, min64(s->out_width - x, end - pixel), top, (image * s->height + top) * s->width * s->channels};
}

// gather_row copies one row of each patch of a run. The first starts at index left of a row of x that has line floats.
INLINE void gather_row(float *to, i64 stride, i64 count, const float *row, i64 left, i64 step, i64 span, i64 line) {
  for (float *end = to + count * stride; to < end; to += stride, left += step) {
    if (left >= 0 && left + span + LANES <= line) {
      for (i64 i = 0; i < span; i += LANES) store(to + i, load(row + left + i));
      continue;
    }
    const i64 inside = min64(span, line - left);
    for (i64 i = 0; i < span; i += LANES) store(to + i, splat(0));
    for (i64 i = max64(0, -left); i < inside; i += LANES) store(to + i, load_n(row + left + i, inside - i));
  }
}

// gather_short_row is gather_row for a span of at most one vector, as in a first layer.
INLINE void gather_short_row(float *to, i64 stride, i64 count, const float *row, i64 left, i64 step, i64 line) {
  i64 n = 0;
  for (; n < count && left < 0; n++, to += stride, left += step) {
    store(to, splat(0));
    if (left > -LANES) store(to - left, load_n(row, line));
  }
  for (; n < count && left + LANES <= line; n++, to += stride, left += step) store(to, load(row + left));
  for (; n < count; n++, to += stride, left += step) store(to, load_n(row + min64(left, line), max64(0, line - left)));
}

static SIMD void gather(const plan *p, i64 first, i64 count, float *patches) {
  const gt_window s = p->s;
  const i64 span = s.columns * s.channels, line = s.width * s.channels, step = s.stride_x * s.channels;
  for (i64 pixel = first; pixel < first + count;) {
    const run at = run_from(&s, pixel, first + count);
    const i64 left = at.x * step - s.pad_left * s.channels;
    for (i64 r = 0; r < s.rows; r++) {
      const bool inside = at.top + r >= 0 && at.top + r < s.height;
      const float *row = inside ? p->x + at.offset + r * line : p->x;
      float *to = patches + (pixel - first) * p->stride + r * span;
      if (span <= LANES) {
        gather_short_row(to, p->stride, at.count, row, left, step, inside ? line : 0);
      } else {
        gather_row(to, p->stride, at.count, row, left, step, span, inside ? line : 0);
      }
    }
    pixel += at.count;
  }
}

// scatter adds the gradients of patches into some rows of dx. It clears them on reaching an image's first pixel.
static SIMD void scatter(const plan *p, i64 first, i64 count, const float *patches, i64 stride, range rows) {
  const gt_window s = p->s;
  const i64 span = s.columns * s.channels, line = s.width * s.channels, step = s.stride_x * s.channels;
  for (i64 pixel = first; pixel < first + count;) {
    const run at = run_from(&s, pixel, first + count);
    if (at.y == 0 && at.x == 0) {
      memset(p->dx + (at.image * s.height + rows.begin) * line, 0, (rows.end - rows.begin) * line * sizeof(float));
    }
    for (i64 r = max64(0, rows.begin - at.top); r < min64(s.rows, rows.end - at.top); r++) {
      const float *from = patches + (pixel - first) * stride + r * span;
      float *row = p->dx + at.offset + r * line;
      for (i64 n = 0, left = at.x * step - s.pad_left * s.channels; n < at.count; n++, left += step, from += stride) {
        i64 i = max64(0, -left), inside = min64(span, line - left);
        for (; i + LANES <= inside; i += LANES) store(row + left + i, load(row + left + i) + load(from + i));
        for (; i < inside; i++) row[left + i] += from[i];
      }
    }
    pixel += at.count;
  }
}

// is_pointwise reports whether x already is the matrix of patches.
static bool is_pointwise(const gt_window *s) {
  return s->rows * s->columns * s->stride_y * s->stride_x == 1 && s->height == s->out_height && s->width == s->out_width;
}

// look_at_input fetches the part of an image like x that lies about where these output pixels do.
static void look_at_input(gt_lookahead *ahead, const plan *p, const float *image, i64 begin, i64 end, i64 blocks) {
  const double floats_per_pixel = (double)p->s.height * p->s.width * p->s.channels / p->image_pixels;
  const i64 lead = p->s.out_width;  // patches reach below their pixel
  look_at_range(ahead, image, (i64)(min64(begin + lead, p->pixels) * floats_per_pixel),
                (i64)(min64(end + lead, p->pixels) * floats_per_pixel), blocks);
}

// pack takes a narrow filter, or a block of dy, as one slice.
static gt_panels pack(const plan *p, float *to, gt_matrix b, i64 depth, i64 columns) {
  pack_panels(p->format, to, panel_floats(p->format, depth), b, depth, columns);
  return (gt_panels){to, PANEL, panel_floats(p->format, depth)};
}

// A narrow task's scratch holds a block's patches, its panels of dy, and the integers of a product's left side.
static i64 dy_offset(const plan *p) { return BLOCK_PIXELS * p->stride; }
static i64 left_offset(const plan *p) { return dy_offset(p) + BLOCK_PIXELS * round_up(p->s.out_channels, PANEL); }
static i64 scratch_floats(const plan *p) {
  const i64 left = max64(left_floats(BLOCK_PIXELS, max64(p->depth, p->s.out_channels)), left_floats(p->depth, BLOCK_PIXELS));
  return left_offset(p) + (p->format == INT16 ? left : 0);
}

static void multiply(const plan *p, float *scratch, i64 rows, i64 columns, i64 depth, gt_matrix a, gt_panels b, float *c, i64 c_row,
                     bool add, gt_lookahead *ahead) {
  if (p->format == FLOAT32) return gt_panel_multiply(rows, columns, depth, a, b, c, c_row, add, ahead);
  gt_pair_multiply(rows, columns, depth, gt_quantize_left(scratch + left_offset(p), a, rows, depth), b, c, c_row, add, ahead);
}

static void forward_task(const void *job, i64 part, float *patches) {
  const plan *p = job;
  const i64 filters = p->s.out_channels, end = share(p->pixels, p->parts, part + 1);
  for (i64 first = share(p->pixels, p->parts, part); first < end; first += BLOCK_PIXELS) {
    i64 count = min64(BLOCK_PIXELS, end - first);
    float *y = p->y + first * filters;
    i64 next = first + count, after = min64(end, next + BLOCK_PIXELS);
    i64 blocks = ceil_div(filters, PANEL) * ceil_div(count, PANEL_ROWS);
    gt_lookahead ahead = {0};
    look_at_input(&ahead, p, p->x, next, after, blocks);
    look_at_range(&ahead, p->y, next * filters, after * filters, blocks);
    gather(p, first, count, patches);
    multiply(p, patches, count, filters, p->depth, (gt_matrix){patches, p->stride, 1}, p->panels, y, filters, false, &ahead);
    gt_finish_rows(y, filters, count, filters, p->epilogue, 0);
  }
}

// backward_task takes whole images, because the patches of one image overlap in dx.
static void backward_task(const void *job, i64 index, float *patches) {
  const plan *p = job;
  const i64 filters = p->s.out_channels, cuts = max64(1, p->dw_cuts + p->dx_cuts), part = index / cuts, cut = index % cuts;
  const bool of_dw = p->part_sums && (cuts == 1 || cut < p->dw_cuts), of_dx = p->dx && cut >= p->dw_cuts;
  const range images = range_of(p->s.batch, 1, p->parts, part);
  const range own = range_of(images.end - images.begin, 1, of_dw ? 1 : max64(1, p->dx_cuts), of_dw ? 0 : cut - p->dw_cuts);
  const range columns = range_of(filters, PANEL, max64(1, p->dw_cuts), of_dw ? cut : 0);
  const i64 begin = (images.begin + own.begin) * p->image_pixels, end = (images.begin + own.end) * p->image_pixels;
  const bool pack_dy = filters % PANEL != 0 || filters > 4 * PANEL || p->format == INT16;
  for (i64 first = begin; first < end; first += BLOCK_PIXELS) {
    i64 count = min64(BLOCK_PIXELS, end - first);
    gt_matrix dy = {p->dy + first * filters, filters, 1};
    i64 next = first + count, after = min64(end, next + BLOCK_PIXELS);
    i64 blocks = ceil_div(filters, PANEL) * max64(1, p->depth / PANEL_ROWS - 1);
    gt_lookahead ahead = {0};
    if (of_dx) look_at_input(&ahead, p, p->dx, next, after, blocks);
    if (of_dw) look_at_input(&ahead, p, p->x, next, after, blocks);
    look_at_range(&ahead, p->dy, next * filters, after * filters, blocks);
    if (of_dw) {
      gather(p, first, count, patches);
      const i64 width = columns.end - columns.begin;
      const gt_panels panels = pack_dy ? pack(p, patches + dy_offset(p), submatrix(dy, 0, columns.begin), count, width)
                                       : panels_of(dy.data + columns.begin, filters);
      multiply(p, patches, p->depth, width, count, (gt_matrix){patches, 1, p->stride}, panels,
               p->part_sums + part * p->depth * filters + columns.begin, filters, first > begin, &ahead);
    }
    if (of_dx) {
      multiply(p, patches, count, round_up(p->depth, PANEL), filters, dy, p->panels, patches, p->stride, false, &ahead);
      scatter(p, first, count, patches, p->stride, (range){0, p->s.height});
    }
  }
}

enum { GATHER_PIXELS = 16 };

static void gather_task(const void *job, i64 index, float *scratch) {
  const plan *p = job;
  i64 n = index * GATHER_PIXELS;
  gather(p, p->wave_first + n, min64(GATHER_PIXELS, p->wave_pixels - n), p->wave + n * p->stride);
}

// scatter_task takes what the wave holds of one image.
static void scatter_task(const void *job, i64 index, float *scratch) {
  const plan *p = job;
  i64 image = p->wave_first / p->image_pixels + index / p->dx_cuts, begin = max64(p->wave_first, image * p->image_pixels);
  i64 end = min64(p->wave_first + p->wave_pixels, (image + 1) * p->image_pixels);
  scatter(p, begin, end - begin, p->wave + (begin - p->wave_first) * p->depth, p->depth,
          range_of(p->s.height, 1, p->dx_cuts, index % p->dx_cuts));
}

// in_waves serves wide filters and small batches: all threads gather a wave of patches, then share its products.
// For the gradients, w is transposed.
static bool in_waves(plan *p, gt_right w, float *dw) {
  const i64 filters = p->s.out_channels;
  const i64 most = ceil_div(p->pixels, ceil_div(p->pixels, max64(WAVE_FLOATS / p->stride, PANEL_DEPTH)));
  if (!(p->wave = gt_pool_shared(GT_SHARED_KERNEL, most * p->stride))) return false;
  bool ok = true;
  for (i64 first = 0; ok && first < p->pixels; first += most) {
    i64 count = min64(most, p->pixels - first);
    p->wave_first = first;
    p->wave_pixels = count;
    if (p->y || dw) ok = gt_pool_run(gather_task, p, ceil_div(count, GATHER_PIXELS), 0);
    if (p->y) {
      ok = ok && gt_matmul(count, filters, p->depth, (gt_matrix){p->wave, p->stride, 1}, w, p->y + first * filters, false, p->epilogue);
      continue;
    }
    gt_matrix dy = {p->dy + first * filters, filters, 1};
    const gt_right arriving = {dy, w.format};
    if (dw) ok = ok && gt_matmul(p->depth, filters, count, (gt_matrix){p->wave, 1, p->stride}, arriving, dw, first > 0, NO_EPILOGUE);
    if (p->dx) {
      i64 images = ceil_div(first + count, p->image_pixels) - first / p->image_pixels;
      p->dx_cuts = gt_pool_split(images, p->s.height);
      ok = ok && gt_matmul(count, p->depth, filters, dy, w, p->wave, false, NO_EPILOGUE) &&
           gt_pool_run(scatter_task, p, images * p->dx_cuts, 0);
    }
  }
  return ok;
}

bool gt_patches(const gt_window *s, const float *x, gt_right w, float *y, gt_epilogue epilogue) {
  plan p = plan_for(s, x);
  const i64 filters = s->out_channels;
  if (is_pointwise(s)) return gt_matmul(p.pixels, filters, p.depth, (gt_matrix){x, p.depth, 1}, w, y, false, epilogue);
  p.y = y;
  p.epilogue = epilogue;
  if (w.packed || p.depth * filters > NARROW_FILTER_FLOATS) return in_waves(&p, w, NULL);

  p.parts = part_count(p.pixels, BLOCK_PIXELS, 2 * MAX_PARTS);
  p.parts *= gt_pool_split(p.parts, p.pixels / p.parts / (4 * PANEL_ROWS));
  float *shared = gt_pool_shared(GT_SHARED_KERNEL, p.depth * round_up(filters, PANEL));
  if (!shared) return false;
  p.panels = pack(&p, shared, w.matrix, p.depth, filters);
  return gt_pool_run(forward_task, &p, p.parts, scratch_floats(&p));
}

bool gt_patches_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw) {
  plan p = plan_for(s, x);
  const i64 filters = s->out_channels, weights = p.depth * filters;
  const gt_right back = {{w, 1, filters}, s->format};
  if (is_pointwise(s)) {
    const gt_matrix arriving = {dy, filters, 1};
    return (!dx || gt_matmul(p.pixels, p.depth, filters, arriving, back, dx, false, NO_EPILOGUE)) &&
           (!dw || gt_matmul(p.depth, filters, p.pixels, (gt_matrix){x, 1, p.depth}, (gt_right){arriving, s->format}, dw, false,
                             NO_EPILOGUE));
  }
  p.dy = dy;
  p.dx = dx;
  p.parts = part_count(s->batch, ceil_div(2 * BLOCK_PIXELS, p.image_pixels), MAX_PARTS);
  if (weights > NARROW_FILTER_FLOATS || p.parts == 1) return in_waves(&p, back, dw);

  const i64 packed = filters * round_up(p.depth, PANEL);
  float *shared = gt_pool_shared(GT_SHARED_KERNEL, packed + (dw ? p.parts * weights : 0));
  if (!shared) return false;
  if (dx) p.panels = pack(&p, shared, back.matrix, filters, p.depth);
  if (dw) p.part_sums = shared + packed;
  if (gt_pool_split(p.parts, 2) > 1) {
    p.dw_cuts = dw ? gt_pool_split(p.parts, ceil_div(filters, PANEL)) : 0;
    p.dx_cuts = dx ? gt_pool_split(p.parts, s->batch / p.parts) : 0;
  }
  const i64 tasks = p.parts * max64(1, p.dw_cuts + p.dx_cuts);
  if (!gt_pool_run(backward_task, &p, tasks, scratch_floats(&p))) return false;
  return !dw || gt_sum_parts(dw, p.part_sums, p.parts, weights);
}
