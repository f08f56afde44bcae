// The gradients of an activation and of the bias before it, in one pass.
#include "channels.h"

typedef struct {
  i64 rows, channels;
  const float *dy, *y;
  float slope;
  float *dx, *sums;
} gradient_job;

INLINE void gradient_strip(const void *context, strip s) {
  const gradient_job *j = context;
  vec sum = {0};
  UNROLL for (i64 r = 0, i = s.at; r < s.rows; r++, i += s.stride) {
    vec dy = load_n(j->dy + i, s.lanes);
    if (j->slope != NO_ACTIVATION) {
      dy = activation_gradient(dy, load_n(j->y + i, s.lanes), j->slope);
      store_n(j->dx + i, dy, s.lanes);
    }
    sum += dy;
  }
  accumulate(j->sums + s.channel, sum);
}

static SIMD void gradient_task(const void *job, i64 part, float *scratch) {
  gradient_job j = *(const gradient_job *)job;
  j.sums += part * padded(j.channels);
  memset(j.sums, 0, padded(j.channels) * sizeof(float));
  for_strips(j.rows, j.channels, part, gradient_strip, &j);
}

bool gt_epilogue_gradient(i64 rows, i64 channels, const float *dy, const float *y, float slope, float *dx, float *dbias) {
  const i64 parts = row_parts(rows, channels), width = padded(channels);
  gradient_job j = {rows, channels, dy, y, slope, dx, gt_pool_shared(GT_SHARED_KERNEL, parts * width)};
  if (!j.sums || !gt_pool_run(gradient_task, &j, parts, 0)) return false;
  for (i64 c = 0; c < channels; c++) {
    double sum = 0;
    for (i64 p = 0; p < parts; p++) sum += j.sums[p * width + c];
    dbias[c] = (float)sum;
  }
  return true;
}
