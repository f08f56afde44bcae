// The optimizers' ops. Their inputs are those of ResourceApplyMomentum and ResourceApplyAdam, then the weight decay.
#include <math.h>

#include "op.h"

static float scalar(gt_call *c, int index, const char *name) {
  const float *value = gt_input(c, index, name, 0).data;
  return value ? *value : 0;
}

static gt_update update_of(gt_call *c, int slots, int gradient_index) {
  gt_tensor weight = gt_variable(c, 0, "the weight");
  gt_update u = {weight.count, weight.data, .nesterov = c->attrs->nesterov};
  for (int i = 0; i < slots; i++) {
    gt_tensor slot = gt_variable(c, 1 + i, "a slot");
    gt_require_shape(c, "a slot", slot.shape, weight.shape);
    u.slot[i] = slot.data;
  }
  u.gradient = gt_input_shaped(c, gradient_index, "the gradient", weight.shape).data;
  u.decay = scalar(c, c->inputs - 1, "the decay");
  return u;
}

KERNEL(momentum) {
  gt_update u = update_of(c, 1, 3);
  u.rate = scalar(c, 2, "the rate");
  u.beta1 = scalar(c, 4, "the momentum");
  if (!c->failed && u.count > 0) gt_computed(c, gt_momentum(&u));
}

KERNEL(adam) {
  gt_update u = update_of(c, 2, 9);
  float beta1_power = scalar(c, 3, "beta1's power"), beta2_power = scalar(c, 4, "beta2's power");
  u.rate = scalar(c, 5, "the rate") * sqrtf(1 - beta2_power) / (1 - beta1_power);
  u.beta1 = scalar(c, 6, "beta1");
  u.beta2 = scalar(c, 7, "beta2");
  u.epsilon = scalar(c, 8, "epsilon");
  if (!c->failed && u.count > 0) gt_computed(c, gt_adam(&u));
}

// TensorFlow takes an op with a resource input to be stateful, so it never drops or merges these.
const gt_op gt_update_ops[] = {
    {"GraphtrainMomentum", momentum,
     {"weight: resource", "velocity: resource", "rate: float", "gradient: float", "momentum: float", "decay: float"}, {NULL},
     {"nesterov: bool"}},
    {"GraphtrainAdam", adam,
     {"weight: resource", "mean: resource", "square: resource", "beta1_power: float", "beta2_power: float", "rate: float",
      "beta1: float", "beta2: float", "epsilon: float", "gradient: float", "decay: float"}, {NULL}, {"nesterov: bool"}},
    {NULL},
};
