// Max pooling. NaN counts as the largest value, and the first of equal values takes the gradient.
#include "window.h"

typedef struct {
  gt_window s;
  const float *x, *y, *dy;
  float *out;
  i64 parts;
} pool_job;

enum { TASK_FLOATS = 16384, MAX_PARTS = 128 };

// A region is the part of a window that lies inside the image. It is never empty.
typedef struct {
  i64 offset, rows, columns;
} region;

static inline region region_at(const gt_window *s, i64 image, i64 out_y, i64 out_x) {
  i64 y = out_y * s->stride_y - s->pad_top, x = out_x * s->stride_x - s->pad_left, top = max64(y, 0), left = max64(x, 0);
  return (region){((image * s->height + top) * s->width + left) * s->channels, min64(y + s->rows, s->height) - top,
                  min64(x + s->columns, s->width) - left};
}

INLINE vec largest(const float *x, i64 rows, i64 columns, i64 line, i64 pixel, i64 lanes) {
  vec best = splat(-__builtin_inff());
  for (i64 i = 0; i < rows; i++) {
    for (i64 j = 0; j < columns; j++) {
      vec v = load_n(x + i * line + j * pixel, lanes);
      best = choose((v > best) | (v != v), v, best);
    }
  }
  return best;
}

static SIMD void forward_task(const void *job, i64 part, float *scratch) {
  const pool_job j = *(const pool_job *)job;
  const i64 lines = j.s.batch * j.s.out_height, channels = j.s.channels, line = j.s.width * channels;
  for (i64 n = share(lines, j.parts, part), end = share(lines, j.parts, part + 1); n < end; n++) {
    const i64 image = n / j.s.out_height, out_y = n % j.s.out_height;
    for (i64 out_x = 0; out_x < j.s.out_width; out_x++) {
      region r = region_at(&j.s, image, out_y, out_x);
      float *y = j.out + (n * j.s.out_width + out_x) * channels;
      i64 c = 0;
      if (r.rows == 2 && r.columns == 2) {  // the usual window, unrolled
        for (; c + LANES <= channels; c += LANES) store(y + c, largest(j.x + r.offset + c, 2, 2, line, channels, LANES));
      }
      for (; c < channels; c += LANES) {
        store_n(y + c, largest(j.x + r.offset + c, r.rows, r.columns, line, channels, channels - c), channels - c);
      }
    }
  }
}

static bool forward(const gt_window *s, const float *x, float *y) {
  i64 parts = part_count(s->batch * s->out_height, ceil_div(TASK_FLOATS, s->width * s->channels), MAX_PARTS);
  return gt_pool_run(forward_task, &(pool_job){*s, x, .out = y, .parts = parts}, parts, 0);
}

INLINE void route(const float *x, float *dx, vec y, vec dy, i64 rows, i64 columns, i64 line, i64 pixel, i64 lanes, bool add) {
  for (i64 i = 0; i < rows; i++) {
    for (i64 j = 0; j < columns; j++) {
      i64 at = i * line + j * pixel;
      vec v = load_n(x + at, lanes);
      mask taken = (v == y) | (v != v);
      store_n(dx + at, add ? load_n(dx + at, lanes) + keep(taken, dy) : keep(taken, dy), lanes);
      dy = keep(~taken, dy);
    }
  }
}

// dx may lie over x if the windows tile the image: each pixel is in exactly one.
static bool tiles_image(const gt_window *s) {
  return s->rows == s->stride_y && s->columns == s->stride_x && s->out_height * s->rows - s->pad_top >= s->height &&
         s->out_width * s->columns - s->pad_left >= s->width;
}

static SIMD void backward_task(const void *job, i64 part, float *scratch) {
  const pool_job j = *(const pool_job *)job;
  const i64 channels = j.s.channels, line = j.s.width * channels;
  const bool add = !tiles_image(&j.s);
  for (i64 image = share(j.s.batch, j.parts, part), end = share(j.s.batch, j.parts, part + 1); image < end; image++) {
    if (add) memset(j.out + image * j.s.height * line, 0, j.s.height * line * sizeof(float));
    i64 at = image * j.s.out_height * j.s.out_width * channels;
    for (i64 out_y = 0; out_y < j.s.out_height; out_y++) {
      for (i64 out_x = 0; out_x < j.s.out_width; out_x++, at += channels) {
        region r = region_at(&j.s, image, out_y, out_x);
        const float *x = j.x + r.offset, *y = j.y + at, *dy = j.dy + at;
        float *dx = j.out + r.offset;
        i64 c = 0;
        if (r.rows == 2 && r.columns == 2 && !add) {
          for (; c + LANES <= channels; c += LANES) {
            route(x + c, dx + c, load(y + c), load(dy + c), 2, 2, line, channels, LANES, false);
          }
        }
        for (; c < channels; c += LANES) {
          i64 n = channels - c;
          route(x + c, dx + c, load_n(y + c, n), load_n(dy + c, n), r.rows, r.columns, line, channels, n, add);
        }
      }
    }
  }
}

static bool backward(const gt_window *s, const float *x, const float *y, const float *dy, float *dx) {
  i64 parts = part_count(s->batch, ceil_div(TASK_FLOATS, s->height * s->width * s->channels), MAX_PARTS);
  return gt_pool_run(backward_task, &(pool_job){*s, x, y, dy, dx, parts}, parts, 0);
}

static gt_window pool_window(gt_call *c, gt_tensor x) {
  const i64 *window = gt_ints(c, "window", 2, 1), *padding = gt_ints(c, "padding", 4, 0);
  for (int i = 0; i < 4; i++) gt_require(c, padding[i] < window[i / 2], "the padding must be smaller than the window");
  gt_window s = window_over(c, x.shape, window[0], window[1], x.shape.dims[3]);
  gt_require(c, s.height > 0 && s.width > 0, "the input has no pixels");
  return s;
}

OP(MaxPool, .inputs = {"x: float"}, .outputs = {"y: float"}, .attrs = {SLIDING, "window: list(int)"}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_window s = pool_window(c, x);
  gt_tensor y = gt_output(c, 0, out_shape(&s), NO_TENSOR);
  if (y.count > 0) gt_computed(c, forward(&s, x.data, y.data));
}

OP(MaxPoolGrad, .inputs = {"x: float", "y: float", "dy: float"}, .outputs = {"dx: float"},
   .attrs = {SLIDING, "window: list(int)"}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_window s = pool_window(c, x);
  gt_tensor y = gt_input_shaped(c, 1, "the output", out_shape(&s)), dy = gt_input_shaped(c, 2, "the gradient", y.shape);
  gt_tensor dx = gt_output(c, 0, x.shape, !c->failed && tiles_image(&s) ? x : NO_TENSOR);
  if (dx.count > 0) gt_computed(c, backward(&s, x.data, y.data, dy.data, dx.data));
}
