// Kernels that only move or convert data.
#include "compute.h"

enum { TASK_FLOATS = 16384, MAX_PARTS = 64 };

typedef struct {
  gt_crop_shape s;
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

bool gt_crop(const gt_crop_shape *s, bool gradient, const float *from, float *to) {
  const i64 *written = gradient ? s->whole : s->cut;
  i64 parts = part_count(s->batch, ceil_div(TASK_FLOATS, written[0] * written[1] * written[2]), MAX_PARTS);
  return gt_pool_run(crop_task, &(crop_job){*s, from, to, gradient, parts}, parts, 0);
}

typedef struct {
  i64 count, period, parts;  // mean and factor repeat after period values, which is a whole number of vectors
  const uint8_t *x;
  float *mean, *factor, *y;
} normalize_job;

static SIMD void normalize_task(const void *job, i64 part, float *scratch) {
  const normalize_job j = *(const normalize_job *)job;
  const i64 periods = ceil_div(j.count, j.period), end = min64(j.count, share(periods, j.parts, part + 1) * j.period);
  i64 i = share(periods, j.parts, part) * j.period, phase = 0;
  for (; i + LANES <= end; i += LANES, phase = phase + LANES < j.period ? phase + LANES : 0) {
    const uint8_t *x = j.x + i;
    vec values = __builtin_convertvector(((mask){x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]}), vec);
    store(j.y + i, (values - load(j.mean + phase)) * load(j.factor + phase));
  }
  for (; i < end; i++, phase++) j.y[i] = (j.x[i] - j.mean[phase]) * j.factor[phase];
}

bool gt_normalize(i64 count, i64 channels, const uint8_t *x, const float *mean, const float *factor, float *y) {
  normalize_job j = {count, channels * LANES, part_count(count, 2 * TASK_FLOATS, MAX_PARTS), x, .y = y};
  if (!(j.mean = gt_pool_shared(GT_SHARED_KERNEL, 2 * j.period))) return false;
  j.factor = j.mean + j.period;
  for (i64 i = 0; i < j.period; i++) {
    j.mean[i] = mean[i % channels];
    j.factor[i] = factor[i % channels];
  }
  return gt_pool_run(normalize_task, &j, j.parts, 0);
}
