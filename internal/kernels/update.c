// Optimizer updates with weight decay, in one pass over the weights. The formulas are TensorFlow's.
#include "compute.h"

enum { TASK_FLOATS = 8192 };

INLINE void momentum_step(const gt_update *u, i64 i, i64 lanes) {
  vec weight = load_n(u->weight + i, lanes), gradient = load_n(u->gradient + i, lanes);
  if (u->decay != 0) gradient += u->decay * weight;
  vec velocity = load_n(u->slot[0] + i, lanes) * u->beta1 + gradient;
  store_n(u->slot[0] + i, velocity, lanes);
  store_n(u->weight + i, weight - u->rate * (u->nesterov ? gradient + u->beta1 * velocity : velocity), lanes);
}

// Adam's rate already holds the correction for the bias of its averages.
INLINE void adam_step(const gt_update *u, i64 i, i64 lanes) {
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

INLINE void update_range(const void *job, i64 index, void (*step)(const gt_update *, i64, i64)) {
  const gt_update u = *(const gt_update *)job;
  i64 i = index * TASK_FLOATS, end = min64(u.count, i + TASK_FLOATS);
  for (; i + LANES <= end; i += LANES) step(&u, i, LANES);
  if (i < end) step(&u, i, end - i);
}

static SIMD void momentum_task(const void *job, i64 index, float *scratch) { update_range(job, index, momentum_step); }
static SIMD void adam_task(const void *job, i64 index, float *scratch) { update_range(job, index, adam_step); }

bool gt_momentum(const gt_update *u) { return gt_pool_run(momentum_task, u, ceil_div(u->count, TASK_FLOATS), 0); }
bool gt_adam(const gt_update *u) { return gt_pool_run(adam_task, u, ceil_div(u->count, TASK_FLOATS), 0); }
