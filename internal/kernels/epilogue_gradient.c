// The gradients of an activation and of the bias before it, in one pass.
#include "channels.h"
#include "op.h"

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

// backward takes dy back through the activation that gave y, into dx, which may lie over dy,
// and sums the result into dbias. Without an activation y and dx are not used.
static bool backward(i64 rows, i64 channels, const float *dy, const float *y, float slope, float *dx, float *dbias) {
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

static void epilogue_gradients(gt_call *c, bool activated) {
  gt_tensor dy = gt_input(c, 0, "the gradient", ANY_RANK), y = NO_TENSOR, dx = NO_TENSOR;
  if (activated) {
    gt_require(c, gt_float(c, "slope") != NO_ACTIVATION, "a slope of 1 is no activation");
    y = gt_input_shaped(c, 1, "the activation", dy.shape);
    dx = gt_output(c, 0, dy.shape, dy);
  }
  gt_tensor dbias = gt_output(c, activated, vector_of(last_dim(dy)), NO_TENSOR);
  if (c->failed || dy.count == 0) {
    clear(dbias);
    return;
  }
  float slope = activated ? gt_float(c, "slope") : NO_ACTIVATION;
  gt_computed(c, backward(dy.count / dbias.count, dbias.count, dy.data, y.data, slope, dx.data, dbias.data));
}

OP(ActivationGrad, .inputs = {"dy: float", "y: float"}, .outputs = {"dx: float", "dbias: float"},
   .attrs = {"slope: float"}) {
  epilogue_gradients(c, true);
}

OP(BiasGrad, .inputs = {"dy: float"}, .outputs = {"dbias: float"}) { epilogue_gradients(c, false); }
