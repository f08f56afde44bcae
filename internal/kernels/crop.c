// Cutting, padding and subsampling of images.
#include "op.h"

enum { TASK_FLOATS = 16384, MAX_PARTS = 64 };

// Element (y, x, c) of a cut image is element (y*strides[0], x*strides[1], c) + begin of the whole one, or zero
// outside it. whole, cut and begin each hold rows, columns and channels.
typedef struct {
  i64 batch;
  const i64 *whole, *cut, *begin, *strides;
} crop_shape;

typedef struct {
  crop_shape s;
  const float *from;
  float *to;
  bool gradient;
  i64 parts;
} crop_job;

// crop_task writes whole images: zeros, then each pixel that the two sides have in common.
static SIMD void crop_task(const void *job, i64 part, float *scratch) {
  const crop_job j = *(const crop_job *)job;
  const i64 *whole = j.s.whole, *cut = j.s.cut, *begin = j.s.begin, *written = j.gradient ? whole : cut;
  const i64 first = max64(0, -begin[2]), count = min64(cut[2], whole[2] - begin[2]) - first;
  const i64 image_floats = written[0] * written[1] * written[2];
  for (i64 n = share(j.s.batch, j.parts, part), end = share(j.s.batch, j.parts, part + 1); n < end; n++) {
    memset(j.to + n * image_floats, 0, image_floats * sizeof(float));
    for (i64 y = 0, row = begin[0]; y < cut[0] && row < whole[0]; y++, row += j.s.strides[0]) {
      for (i64 x = 0, column = begin[1]; x < cut[1] && column < whole[1]; x++, column += j.s.strides[1]) {
        if (row < 0 || column < 0) continue;
        i64 in_whole = ((n * whole[0] + row) * whole[1] + column) * whole[2] + begin[2] + first;
        i64 in_cut = ((n * cut[0] + y) * cut[1] + x) * cut[2] + first;
        const float *from = j.from + (j.gradient ? in_cut : in_whole);
        float *to = j.to + (j.gradient ? in_whole : in_cut);
        for (i64 c = 0; c < count; c += LANES) store_n(to + c, load_n(from + c, count - c), count - c);
      }
    }
  }
}

// crop makes cut images from whole ones. Its gradient puts cut images back into zeros.
static bool crop(const crop_shape *s, bool gradient, const float *from, float *to) {
  const i64 *written = gradient ? s->whole : s->cut;
  i64 parts = part_count(s->batch, ceil_div(TASK_FLOATS, written[0] * written[1] * written[2]), MAX_PARTS);
  return gt_pool_run(crop_task, &(crop_job){*s, from, to, gradient, parts}, parts, 0);
}

static void crop_or_gradient(gt_call *c, bool gradient) {
  const i64 *begin = gt_ints(c, "begin", 3, INT32_MIN), *strides = gt_ints(c, "strides", 2, 1);
  const i64 *size = gt_ints(c, "size", 3, 1);
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_tensor y = gt_output(c, 0, (gt_shape){4, {x.shape.dims[0], size[0], size[1], size[2]}}, NO_TENSOR);
  if (y.count == 0 || x.count == 0) {
    clear(y);
    return;
  }
  const i64 *given = x.shape.dims + 1;
  crop_shape s = {x.shape.dims[0], gradient ? size : given, gradient ? given : size, begin, strides};
  gt_computed(c, crop(&s, gradient, x.data, y.data));
}

#define CROP "begin: list(int)", "strides: list(int)", "size: list(int)"

OP(Crop, .inputs = {"x: float"}, .outputs = {"y: float"}, .attrs = {CROP}) { crop_or_gradient(c, false); }
OP(CropGrad, .inputs = {"dy: float"}, .outputs = {"dx: float"}, .attrs = {CROP}) { crop_or_gradient(c, true); }
