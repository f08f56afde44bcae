// Batch norm with the residual sum and the activation that follow it. Each direction reads the data twice:
// once for the sums of each channel, once for the result.
#include <math.h>

#include "channels.h"
#include "op.h"

// Batch norm computes activate((x - mean) * scale / sqrt(variance + epsilon) + offset + residual).
typedef struct {
  i64 rows, channels;
  const float *x, *scale, *offset, *mean, *variance;
  float epsilon, slope;
} norm;

// The gradient that arrives is dy plus more_dy, unless that is NULL. y is the forward result, or NULL if it can
// be recomputed, which it can without a residual. dsum receives the gradient before the activation, which is the
// residual's. dsum may lie over dy, and dx over x or dsum.
typedef struct {
  const float *dy, *more_dy, *y;
  float *dsum, *dx, *dscale, *doffset;
} norm_gradients;

typedef struct {
  i64 rows, channels;
  const float *x;
  float *sums;        // two rows for each part
  const float *first;  // the first row of the part
} moments_job;

// Values are summed as differences from the part's first row, so that a large mean does not cancel the variance.
INLINE void moments_strip(const void *context, strip s) {
  const moments_job *m = context;
  vec shift = load_n(m->first + s.channel, s.lanes), sum = {0}, squares = {0};
  UNROLL for (i64 r = 0; r < s.rows; r++) {
    vec d = load_n(m->x + s.at + r * s.stride, s.lanes) - shift;
    sum += d;
    squares += d * d;
  }
  accumulate(m->sums + s.channel, sum);
  accumulate(m->sums + padded(m->channels) + s.channel, squares);
}

static SIMD void moments_task(const void *job, i64 part, float *scratch) {
  moments_job m = *(const moments_job *)job;
  m.first = m.x + share(m.rows, row_parts(m.rows, m.channels), part) * m.channels;
  m.sums += part * 2 * padded(m.channels);
  memset(m.sums, 0, 2 * padded(m.channels) * sizeof(float));
  for_strips(m.rows, m.channels, part, moments_strip, &m);
}

// moments finds each channel's mean and biased variance.
static bool moments(i64 rows, i64 channels, const float *x, float *mean, float *variance) {
  const i64 parts = row_parts(rows, channels), width = padded(channels);
  moments_job m = {rows, channels, x, gt_pool_shared(GT_SHARED_KERNEL, parts * 2 * width)};
  if (!m.sums || !gt_pool_run(moments_task, &m, parts, 0)) return false;
  for (i64 c = 0; c < channels; c++) {
    double sum = 0, squares = 0;  // about the very first row
    for (i64 p = 0, begin = 0, end; p < parts; p++, begin = end) {
      end = share(rows, parts, p + 1);
      double shift = (double)x[begin * channels + c] - x[c], part_sum = m.sums[2 * p * width + c];
      sum += part_sum + (end - begin) * shift;
      squares += m.sums[(2 * p + 1) * width + c] + shift * (2 * part_sum + (end - begin) * shift);
    }
    double spread = (squares - sum * sum / rows) / rows;
    mean[c] = (float)(x[c] + sum / rows);
    variance[c] = spread < 0 ? 0 : (float)spread;
  }
  return true;
}

typedef struct {
  norm n;
  norm_gradients g;
  const float *residual;
  float *y;
  float *factor;                  // scale over the standard deviation
  float *mean_dy, *slope_with_x;  // the parts of the gradient that the batch's statistics take back
  float *sums;                    // two rows for each part
} norm_job;

static double inverse_deviation(const norm *n, i64 c) { return 1 / sqrt((double)n->variance[c] + n->epsilon); }

static bool prepare(norm_job *j, i64 parts) {
  const i64 width = padded(j->n.channels);
  if (!(j->factor = gt_pool_shared(GT_SHARED_KERNEL, (3 + 2 * parts) * width))) return false;
  j->mean_dy = j->factor + width;
  j->slope_with_x = j->mean_dy + width;
  j->sums = j->slope_with_x + width;
  for (i64 c = 0; c < j->n.channels; c++) j->factor[c] = (float)(j->n.scale[c] * inverse_deviation(&j->n, c));
  return true;
}

INLINE vec of_channels(const float *values, strip s) { return load_n(values + s.channel, s.lanes); }

// normalize is the same arithmetic in both directions, so that they agree on the sign of every result.
INLINE vec normalize(vec centered, vec factor, vec offset) { return centered * factor + offset; }

INLINE void forward_strip(const void *context, strip s) {
  const norm_job *j = context;
  vec mean = of_channels(j->n.mean, s), factor = of_channels(j->factor, s), offset = of_channels(j->n.offset, s);
  UNROLL for (i64 r = 0, i = s.at; r < s.rows; r++, i += s.stride) {
    vec y = normalize(load_n(j->n.x + i, s.lanes) - mean, factor, offset);
    if (j->residual) y += load_n(j->residual + i, s.lanes);
    store_n(j->y + i, activate(y, j->n.slope), s.lanes);
  }
}

static SIMD void forward_task(const void *job, i64 part, float *scratch) {
  norm_job j = *(const norm_job *)job;
  for_strips(j.n.rows, j.n.channels, part, forward_strip, &j);
}

// forward may write y over x or residual. residual may be NULL.
static bool forward(const norm *n, const float *residual, float *y) {
  norm_job j = {.n = *n, .residual = residual, .y = y};
  return prepare(&j, 0) && gt_pool_run(forward_task, &j, row_parts(n->rows, n->channels), 0);
}

INLINE void sums_strip(const void *context, strip s) {
  const norm_job *j = context;
  vec mean = of_channels(j->n.mean, s), factor = of_channels(j->factor, s), offset = of_channels(j->n.offset, s);
  vec sum = {0}, with_x = {0};
  UNROLL for (i64 r = 0, i = s.at; r < s.rows; r++, i += s.stride) {
    vec centered = load_n(j->n.x + i, s.lanes) - mean, dy = load_n(j->g.dy + i, s.lanes);
    if (j->g.more_dy) dy += load_n(j->g.more_dy + i, s.lanes);
    vec y = j->g.y ? load_n(j->g.y + i, s.lanes) : normalize(centered, factor, offset);
    dy = activation_gradient(dy, y, j->n.slope);
    store_n(j->g.dsum + i, dy, s.lanes);
    sum += dy;
    with_x += dy * centered;
  }
  accumulate(j->sums + s.channel, sum);
  accumulate(j->sums + padded(j->n.channels) + s.channel, with_x);
}

static SIMD void sums_task(const void *job, i64 part, float *scratch) {
  norm_job j = *(const norm_job *)job;
  j.sums += part * 2 * padded(j.n.channels);
  memset(j.sums, 0, 2 * padded(j.n.channels) * sizeof(float));
  for_strips(j.n.rows, j.n.channels, part, sums_strip, &j);
}

INLINE void backward_strip(const void *context, strip s) {
  const norm_job *j = context;
  vec mean = of_channels(j->n.mean, s), factor = of_channels(j->factor, s);
  vec mean_dy = of_channels(j->mean_dy, s), slope_with_x = of_channels(j->slope_with_x, s);
  UNROLL for (i64 r = 0, i = s.at; r < s.rows; r++, i += s.stride) {
    vec centered = load_n(j->n.x + i, s.lanes) - mean;
    store_n(j->g.dx + i, (load_n(j->g.dsum + i, s.lanes) - mean_dy - centered * slope_with_x) * factor, s.lanes);
  }
}

static SIMD void backward_task(const void *job, i64 part, float *scratch) {
  norm_job j = *(const norm_job *)job;
  for_strips(j.n.rows, j.n.channels, part, backward_strip, &j);
}

static bool backward(const norm *n, const norm_gradients *g) {
  const i64 parts = row_parts(n->rows, n->channels), width = padded(n->channels);
  norm_job j = {.n = *n, .g = *g};
  if (!prepare(&j, parts) || !gt_pool_run(sums_task, &j, parts, 0)) return false;
  for (i64 c = 0; c < n->channels; c++) {
    double sum = 0, with_x = 0, inverse = inverse_deviation(n, c);
    for (i64 p = 0; p < parts; p++) {
      sum += j.sums[2 * p * width + c];
      with_x += j.sums[(2 * p + 1) * width + c];
    }
    g->doffset[c] = (float)sum;
    g->dscale[c] = (float)(with_x * inverse);
    j.mean_dy[c] = (float)(sum / n->rows);
    j.slope_with_x[c] = (float)(with_x * inverse * inverse / n->rows);
  }
  return gt_pool_run(backward_task, &j, parts, 0);
}

// The ops. Their outputs are numbered as those of FusedBatchNormV3 and its gradient.
#define INPUTS "x: float", "scale: float", "offset: float"
#define MOMENTS "mean: float", "variance: float"
#define GRADIENTS "dx: float", "dscale: float", "doffset: float"
#define ATTRS "epsilon: float", "slope: float"

static float *channel_input(gt_call *c, int index, const char *name, gt_tensor x) {
  return gt_input_shaped(c, index, name, vector_of(last_dim(x))).data;
}

static gt_tensor channel_output(gt_call *c, int index, gt_tensor x) {
  return gt_output(c, index, vector_of(last_dim(x)), NO_TENSOR);
}

// norm_of reads the inputs that all four ops start with.
static norm norm_of(gt_call *c, gt_tensor x) {
  norm n = {x.count / max64(1, last_dim(x)), last_dim(x), x.data};
  n.epsilon = gt_float(c, "epsilon");
  n.slope = gt_float(c, "slope");
  n.scale = channel_input(c, 1, "the scale", x);
  n.offset = channel_input(c, 2, "the offset", x);
  return n;
}

OP(BatchNorm, .inputs = {INPUTS, "residual: residuals * float"},
   .outputs = {"y: float", "mean: float", "unbiased_variance: float", "saved_mean: float", "variance: float"},
   .attrs = {ATTRS, "residuals: int >= 0"}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  norm n = norm_of(c, x);
  gt_tensor residual = gt_last_input(c, 3, "residual", x.shape), y = gt_output(c, 0, x.shape, NO_TENSOR);
  float *mean = channel_output(c, 1, x).data, *unbiased = channel_output(c, 2, x).data;
  float *saved_mean = channel_output(c, 3, x).data, *variance = channel_output(c, 4, x).data;
  if (c->failed || (x.count > 0 && !gt_computed(c, moments(n.rows, n.channels, n.x, mean, variance)))) return;
  for (i64 i = 0; i < n.channels; i++) {
    if (n.rows == 0) mean[i] = variance[i] = __builtin_nanf("");
    saved_mean[i] = mean[i];
    unbiased[i] = variance[i] * (float)((double)n.rows / max64(1, n.rows - 1));
  }
  n.mean = mean;
  n.variance = variance;
  if (x.count > 0) gt_computed(c, forward(&n, residual.data, y.data));
}

OP(BatchNormInference, .inputs = {INPUTS, MOMENTS, "residual: residuals * float"}, .outputs = {"y: float"},
   .attrs = {ATTRS, "residuals: int >= 0"}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  norm n = norm_of(c, x);
  n.mean = channel_input(c, 3, "the mean", x);
  n.variance = channel_input(c, 4, "the variance", x);
  gt_tensor residual = gt_last_input(c, 5, "residual", x.shape), y = gt_output(c, 0, x.shape, x);
  if (y.count > 0) gt_computed(c, forward(&n, residual.data, y.data));
}

// gradients takes the arriving gradient, in one or two terms, from input first_dy on.
static void gradients(gt_call *c, bool has_residual) {
  const int first_dy = has_residual ? 6 : 5;
  gt_tensor x = gt_input(c, 0, "the input", 4);
  norm n = norm_of(c, x);
  n.mean = channel_input(c, 3, "the mean", x);
  n.variance = channel_input(c, 4, "the variance", x);
  gt_tensor y = has_residual ? gt_input_shaped(c, 5, "the output", x.shape) : NO_TENSOR;
  gt_tensor dy = gt_input_shaped(c, first_dy, "the gradient", x.shape);
  gt_tensor more_dy = gt_last_input(c, first_dy + 1, "further gradient", x.shape);
  gt_tensor dx = gt_output(c, 0, x.shape, has_residual ? x : dy), dsum = has_residual ? gt_output(c, 3, x.shape, dy) : dx;
  gt_tensor dscale = channel_output(c, 1, x), doffset = channel_output(c, 2, x);
  if (c->failed || x.count == 0) {
    clear(dscale);
    clear(doffset);
    return;
  }
  norm_gradients g = {dy.data, more_dy.data, y.data, dsum.data, dx.data, dscale.data, doffset.data};
  gt_computed(c, backward(&n, &g));
}

OP(BatchNormGrad, .inputs = {INPUTS, MOMENTS, "dy: terms * float"}, .outputs = {GRADIENTS},
   .attrs = {ATTRS, "terms: int >= 1"}) {
  gradients(c, false);
}

OP(ResidualNormGrad, .inputs = {INPUTS, MOMENTS, "y: float", "dy: terms * float"},
   .outputs = {GRADIENTS, "dresidual: float"}, .attrs = {ATTRS, "terms: int >= 1"}) {
  gradients(c, true);
}
