// Convolution of any size and stride as a matrix product: the patch under each output pixel becomes one row.
#include "panel.h"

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
  float *panels, *part_sums;  // narrow: the packed filter, and each part's sum of its gradient
  i64 wave_first, wave_pixels;
  float *wave;
} plan;

static plan plan_for(const gt_window *s, const float *x) {
  i64 depth = s->rows * s->columns * s->channels, image_pixels = s->out_height * s->out_width;
  // Rows of a patch are copied in whole vectors, so the last may spill.
  i64 stride = round_up(depth + LANES - 1, PANEL) | PANEL;
  return (plan){*s, depth, stride, image_pixels, s->batch * image_pixels, .x = x};
}

// A place is where an output pixel's patch lies in x. Of each row of the patch, floats begin to end are inside.
typedef struct {
  i64 image, y, x;
  i64 top, offset, begin, end;
} place;

static inline void locate(const gt_window *s, place *at) {
  i64 left = at->x * s->stride_x - s->pad_left;
  at->top = at->y * s->stride_y - s->pad_top;
  at->offset = ((at->image * s->height + at->top) * s->width + left) * s->channels;
  at->begin = max64(0, -left) * s->channels;
  at->end = min64(s->columns, s->width - left) * s->channels;
}

static inline place place_of(const gt_window *s, i64 pixel) {
  place at = {pixel / s->out_width / s->out_height, pixel / s->out_width % s->out_height, pixel % s->out_width};
  locate(s, &at);
  return at;
}

static inline void advance(const gt_window *s, place *at) {
  if (++at->x == s->out_width) {
    at->x = 0;
    if (++at->y == s->out_height) at->y = 0, at->image++;
  }
  locate(s, at);
}

static SIMD void gather(const plan *p, i64 first, i64 count, float *patches) {
  const gt_window s = p->s;
  const i64 span = s.columns * s.channels, line = s.width * s.channels, total = s.batch * s.height * line;
  const float *x = p->x;
  place at = place_of(&s, first);
  for (i64 n = 0; n < count; n++, advance(&s, &at)) {
    float *to = patches + n * p->stride;
    bool whole = at.begin == 0 && at.end == span && at.top >= 0 && at.top + s.rows <= s.height;
    if (whole && at.offset + s.rows * line + LANES <= total) {
      for (i64 r = 0, from = at.offset; r < s.rows; r++, from += line, to += span) {
        for (i64 i = 0; i < span; i += LANES) store(to + i, load(x + from + i));
      }
      continue;
    }
    for (i64 r = 0, from = at.offset; r < s.rows; r++, from += line, to += span) {
      for (i64 i = 0; i < span; i += LANES) store(to + i, splat(0));
      if (at.top + r < 0 || at.top + r >= s.height) continue;
      for (i64 i = at.begin; i < at.end; i += LANES) store(to + i, load_n(x + from + i, at.end - i));
    }
  }
}

// scatter adds the gradients of patches into dx. It clears an image on reaching its first pixel.
static SIMD void scatter(const plan *p, i64 first, i64 count, const float *patches, i64 stride) {
  const gt_window s = p->s;
  const i64 span = s.columns * s.channels, line = s.width * s.channels;
  place at = place_of(&s, first);
  for (i64 n = 0; n < count; n++, advance(&s, &at)) {
    if (at.y == 0 && at.x == 0) memset(p->dx + at.image * s.height * line, 0, s.height * line * sizeof(float));
    for (i64 r = max64(0, -at.top); r < min64(s.rows, s.height - at.top); r++) {
      const float *from = patches + n * stride + r * span;
      float *to = p->dx + at.offset + r * line;
      for (i64 i = at.begin; i < at.end; i += LANES) {
        store_n(to + i, load_n(to + i, at.end - i) + load_n(from + i, at.end - i), at.end - i);
      }
    }
  }
}

// is_pointwise reports whether x already is the matrix of patches.
static bool is_pointwise(const gt_window *s) {
  return s->rows * s->columns * s->stride_y * s->stride_x == 1 && s->height == s->out_height && s->width == s->out_width;
}

static void forward_task(const void *job, i64 part, float *patches) {
  const plan *p = job;
  const i64 filters = p->s.out_channels, end = share(p->pixels, p->parts, part + 1);
  for (i64 first = share(p->pixels, p->parts, part); first < end; first += BLOCK_PIXELS) {
    i64 count = min64(BLOCK_PIXELS, end - first);
    float *y = p->y + first * filters;
    gather(p, first, count, patches);
    for (i64 j = 0; j < filters; j += PANEL) {
      gt_panel_multiply(count, filters - j, p->depth, (gt_matrix){patches, p->stride, 1}, p->panels + j * p->depth,
                        PANEL, y + j, filters, false);
    }
    gt_finish_rows(y, filters, count, filters, p->epilogue, 0);
  }
}

// backward_task takes whole images, because the patches of one image overlap in dx.
static void backward_task(const void *job, i64 part, float *patches) {
  const plan *p = job;
  const i64 filters = p->s.out_channels, begin = share(p->s.batch, p->parts, part) * p->image_pixels,
            end = share(p->s.batch, p->parts, part + 1) * p->image_pixels;
  float *dy_panels = patches + BLOCK_PIXELS * p->stride;
  for (i64 first = begin; first < end; first += BLOCK_PIXELS) {
    i64 count = min64(BLOCK_PIXELS, end - first);
    gt_matrix dy = {p->dy + first * filters, filters, 1};
    if (p->part_sums) {
      gather(p, first, count, patches);
      gt_panel_pack(dy_panels, dy, count, filters);
      for (i64 j = 0; j < filters; j += PANEL) {
        gt_panel_multiply(p->depth, filters - j, count, (gt_matrix){patches, 1, p->stride}, dy_panels + j * count, PANEL,
                          p->part_sums + part * p->depth * filters + j, filters, first > begin);
      }
    }
    if (p->dx) {
      for (i64 j = 0; j < p->depth; j += PANEL) {
        gt_panel_multiply(count, PANEL, filters, dy, p->panels + j * filters, PANEL, patches + j, p->stride, false);
      }
      scatter(p, first, count, patches, p->stride);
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
  i64 image = p->wave_first / p->image_pixels + index, begin = max64(p->wave_first, image * p->image_pixels);
  i64 end = min64(p->wave_first + p->wave_pixels, (image + 1) * p->image_pixels);
  scatter(p, begin, end - begin, p->wave + (begin - p->wave_first) * p->depth, p->depth);
}

// in_waves serves wide filters and small batches: all threads gather a wave of patches, then share its products.
static bool in_waves(plan *p, const float *w, float *dw) {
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
      ok = ok && gt_matmul(count, filters, p->depth, (gt_matrix){p->wave, p->stride, 1}, (gt_matrix){w, filters, 1},
                           p->y + first * filters, false, p->epilogue);
      continue;
    }
    gt_matrix dy = {p->dy + first * filters, filters, 1};
    if (dw) ok = ok && gt_matmul(p->depth, filters, count, (gt_matrix){p->wave, 1, p->stride}, dy, dw, first > 0, NO_EPILOGUE);
    if (p->dx) {
      i64 images = ceil_div(first + count, p->image_pixels) - first / p->image_pixels;
      ok = ok && gt_matmul(count, p->depth, filters, dy, (gt_matrix){w, 1, filters}, p->wave, false, NO_EPILOGUE) &&
           gt_pool_run(scatter_task, p, images, 0);
    }
  }
  return ok;
}

bool gt_patches(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue) {
  plan p = plan_for(s, x);
  const i64 filters = s->out_channels;
  const gt_matrix filter = {w, filters, 1};
  if (is_pointwise(s)) return gt_matmul(p.pixels, filters, p.depth, (gt_matrix){x, p.depth, 1}, filter, y, false, epilogue);
  p.y = y;
  p.epilogue = epilogue;
  if (p.depth * filters > NARROW_FILTER_FLOATS) return in_waves(&p, w, NULL);

  p.parts = part_count(p.pixels, BLOCK_PIXELS, 2 * MAX_PARTS);
  if (!(p.panels = gt_pool_shared(GT_SHARED_KERNEL, p.depth * round_up(filters, PANEL)))) return false;
  gt_panel_pack(p.panels, filter, p.depth, filters);
  return gt_pool_run(forward_task, &p, p.parts, BLOCK_PIXELS * p.stride);
}

bool gt_patches_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw) {
  plan p = plan_for(s, x);
  const i64 filters = s->out_channels, weights = p.depth * filters;
  const gt_matrix transposed = {w, 1, filters};
  if (dx && is_pointwise(s)) {
    if (!gt_matmul(p.pixels, p.depth, filters, (gt_matrix){dy, filters, 1}, transposed, dx, false, NO_EPILOGUE)) return false;
    if (!dw) return true;
    dx = NULL;
  }
  p.dy = dy;
  p.dx = dx;
  p.parts = part_count(s->batch, ceil_div(2 * BLOCK_PIXELS, p.image_pixels), MAX_PARTS);
  if (weights > NARROW_FILTER_FLOATS || p.parts == 1) return in_waves(&p, w, dw);

  const i64 packed = filters * round_up(p.depth, PANEL);
  if (!(p.panels = gt_pool_shared(GT_SHARED_KERNEL, packed + (dw ? p.parts * weights : 0)))) return false;
  if (dx) gt_panel_pack(p.panels, transposed, filters, p.depth);
  if (dw) p.part_sums = p.panels + packed;
  if (!gt_pool_run(backward_task, &p, p.parts, BLOCK_PIXELS * (p.stride + round_up(filters, PANEL)))) return false;
  return !dw || gt_sum_parts(dw, p.part_sums, p.parts, weights);
}
