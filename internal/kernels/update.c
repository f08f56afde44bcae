// Optimizer updates with weight decay, in one pass over the weights. The formulas are TensorFlow's.
#include <math.h>

#include "op.h"

// An update first adds decay times the weight to the gradient. Momentum uses only the first slot and beta1.
typedef struct {
  i64 count;
  float *weight, *slot[2];
  const float *gradient;
  float rate, decay, beta1, beta2, epsilon;
  bool nesterov;
} update;

enum { TASK_FLOATS = 8192 };

INLINE void momentum_step(const update *u, i64 i, i64 lanes) {
  vec weight = load_n(u->weight + i, lanes), gradient = load_n(u->gradient + i, lanes);
  if (u->decay != 0) gradient += u->decay * weight;
  vec velocity = load_n(u->slot[0] + i, lanes) * u->beta1 + gradient;
  store_n(u->slot[0] + i, velocity, lanes);
  store_n(u->weight + i, weight - u->rate * (u->nesterov ? gradient + u->beta1 * velocity : velocity), lanes);
}

// Adam's rate already holds the correction for the bias of its averages.
INLINE void adam_step(const update *u, i64 i, i64 lanes) {
  vec weight = load_n(u->weight + i, lanes), gradient = load_n(u->gradient + i, lanes);
  if (u->decay != 0) gradient += u->decay * weight;
  vec mean = load_n(u->slot[0] + i, lanes), square = load_n(u->slot[1] + i, lanes);
  mean += (gradient - mean) * (1 - u->beta1);
  square += (gradient * gradient - square) * (1 - u->beta2);
  store_n(u->slot[0] + i, mean, lanes);
  store_n(u->slot[1] + i, square, lanes);
  vec direction = u->nesterov ? gradient * (1 - u->beta1) + u->beta1 * mean : mean;
  store_n(u->weight + i, weight - direction * u->rate / (square_root(square) + u->epsilon), lanes);
}

INLINE void update_range(const void *job, i64 index, void (*step)(const update *, i64, i64)) {
  const update u = *(const update *)job;
  i64 i = index * TASK_FLOATS, end = min64(u.count, i + TASK_FLOATS);
  for (; i + LANES <= end; i += LANES) step(&u, i, LANES);
  if (i < end) step(&u, i, end - i);
}

static SIMD void momentum_task(const void *job, i64 index, float *scratch) { update_range(job, index, momentum_step); }
static SIMD void adam_task(const void *job, i64 index, float *scratch) { update_range(job, index, adam_step); }

static void apply(gt_call *c, gt_task *task, const update *u) {
  if (!c->failed && u->count > 0) gt_computed(c, gt_pool_run(task, u, ceil_div(u->count, TASK_FLOATS), 0));
}

static float scalar(gt_call *c, int index, const char *name) {
  const float *value = gt_input(c, index, name, 0).data;
  return value ? *value : 0;
}

static update update_of(gt_call *c, int slots, int gradient_index) {
  gt_tensor weight = gt_variable(c, 0, "the weight");
  update u = {weight.count, weight.data, .nesterov = gt_bool(c, "nesterov")};
  for (int i = 0; i < slots; i++) {
    gt_tensor slot = gt_variable(c, 1 + i, "a slot");
    gt_require_shape(c, "a slot", slot.shape, weight.shape);
    u.slot[i] = slot.data;
  }
  u.gradient = gt_input_shaped(c, gradient_index, "the gradient", weight.shape).data;
  u.decay = scalar(c, c->inputs - 1, "the decay");
  return u;
}

// The inputs are those of ResourceApplyMomentum and ResourceApplyAdam, then the weight decay.
// TensorFlow takes an op with a resource input to be stateful, so it never drops or merges these.
OP(Momentum, .attrs = {"nesterov: bool"},
   .inputs = {"weight: resource", "velocity: resource", "rate: float", "gradient: float", "momentum: float", "decay: float"}) {
  update u = update_of(c, 1, 3);
  u.rate = scalar(c, 2, "the rate");
  u.beta1 = scalar(c, 4, "the momentum");
  apply(c, momentum_task, &u);
}

OP(Adam, .attrs = {"nesterov: bool"},
   .inputs = {"weight: resource", "mean: resource", "square: resource", "beta1_power: float", "beta2_power: float",
              "rate: float", "beta1: float", "beta2: float", "epsilon: float", "gradient: float", "decay: float"}) {
  update u = update_of(c, 2, 9);
  float beta1_power = scalar(c, 3, "beta1's power"), beta2_power = scalar(c, 4, "beta2's power");
  u.rate = scalar(c, 5, "the rate") * sqrtf(1 - beta2_power) / (1 - beta1_power);
  u.beta1 = scalar(c, 6, "beta1");
  u.beta2 = scalar(c, 7, "beta2");
  u.epsilon = scalar(c, 8, "epsilon");
  apply(c, adam_task, &u);
}
