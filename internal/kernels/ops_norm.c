// The ops of batch norm. Their outputs are numbered as those of FusedBatchNormV3 and its gradient.
#include "op.h"

static float *channel_input(gt_call *c, int index, const char *name, gt_tensor x) {
  return gt_input_shaped(c, index, name, vector_of(last_dim(x))).data;
}

static gt_tensor channel_output(gt_call *c, int index, gt_tensor x) {
  return gt_output(c, index, vector_of(last_dim(x)), NO_TENSOR);
}

// norm_of reads the inputs that all three ops start with.
static gt_norm norm_of(gt_call *c, gt_tensor x) {
  gt_norm n = {x.count / max64(1, last_dim(x)), last_dim(x), x.data, .epsilon = c->attrs->epsilon, .slope = c->attrs->slope};
  n.scale = channel_input(c, 1, "the scale", x);
  n.offset = channel_input(c, 2, "the offset", x);
  return n;
}

KERNEL(batch_norm) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_norm n = norm_of(c, x);
  gt_tensor residual = gt_last_input(c, 3, "residual", x.shape), y = gt_output(c, 0, x.shape, NO_TENSOR);
  float *mean = channel_output(c, 1, x).data, *unbiased = channel_output(c, 2, x).data;
  float *saved_mean = channel_output(c, 3, x).data, *variance = channel_output(c, 4, x).data;
  if (c->failed || (x.count > 0 && !gt_computed(c, gt_moments(n.rows, n.channels, n.x, mean, variance)))) return;
  for (i64 i = 0; i < n.channels; i++) {
    if (n.rows == 0) mean[i] = variance[i] = __builtin_nanf("");
    saved_mean[i] = mean[i];
    unbiased[i] = variance[i] * (float)((double)n.rows / max64(1, n.rows - 1));
  }
  n.mean = mean;
  n.variance = variance;
  if (x.count > 0) gt_computed(c, gt_batch_norm(&n, residual.data, y.data));
}

KERNEL(batch_norm_inference) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_norm n = norm_of(c, x);
  n.mean = channel_input(c, 3, "the mean", x);
  n.variance = channel_input(c, 4, "the variance", x);
  gt_tensor residual = gt_last_input(c, 5, "residual", x.shape), y = gt_output(c, 0, x.shape, x);
  if (y.count > 0) gt_computed(c, gt_batch_norm(&n, residual.data, y.data));
}

// gradients takes the arriving gradient, in one or two terms, from input first_dy on.
static void gradients(gt_call *c, bool has_residual) {
  const int first_dy = has_residual ? 6 : 5;
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_norm n = norm_of(c, x);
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
  gt_norm_gradients g = {dy.data, more_dy.data, y.data, dsum.data, dx.data, dscale.data, doffset.data};
  gt_computed(c, gt_batch_norm_gradient(&n, &g));
}

KERNEL(batch_norm_grad) { gradients(c, false); }
KERNEL(residual_norm_grad) { gradients(c, true); }

#define INPUTS "x: float", "scale: float", "offset: float"
#define MOMENTS "mean: float", "variance: float"
#define GRADIENTS "dx: float", "dscale: float", "doffset: float"
#define ATTRS "epsilon: float", "slope: float"

const gt_op gt_norm_ops[] = {
    {"GraphtrainBatchNorm", batch_norm, {INPUTS, "residual: residuals * float"},
     {"y: float", "mean: float", "unbiased_variance: float", "saved_mean: float", "variance: float"},
     {ATTRS, "residuals: int >= 0"}},
    {"GraphtrainBatchNormInference", batch_norm_inference, {INPUTS, MOMENTS, "residual: residuals * float"}, {"y: float"},
     {ATTRS, "residuals: int >= 0"}},
    {"GraphtrainBatchNormGrad", batch_norm_grad, {INPUTS, MOMENTS, "dy: terms * float"}, {GRADIENTS},
     {ATTRS, "terms: int >= 1"}},
    {"GraphtrainResidualNormGrad", residual_norm_grad, {INPUTS, MOMENTS, "y: float", "dy: terms * float"},
     {GRADIENTS, "dresidual: float"}, {ATTRS, "terms: int >= 1"}},
    {NULL},
};
