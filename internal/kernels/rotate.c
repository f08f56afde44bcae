// Rotary positions: element i of a row's first half and element i of its second turn together, by an angle of their own.
#include "op.h"

enum { TASK_FLOATS = 4096 };

// A stride of 0 repeats x, or the angles, along an axis.
typedef struct {
  gt_shape shape;
  i64 rows, half, task_rows, x_strides[MAX_RANK], angle_strides[MAX_RANK];
  const float *x, *cos, *sin;
  float *y;
} rotation;

static SIMD void rotate_task(const void *job, i64 index, float *scratch) {
  const rotation *r = job;
  for (i64 row = index * r->task_rows; row < min64(r->rows, (index + 1) * r->task_rows); row++) {
    i64 from = 0, angle = 0;
    for (i64 axis = r->shape.rank - 2, rest = row; axis >= 0; rest /= r->shape.dims[axis--]) {
      from += rest % r->shape.dims[axis] * r->x_strides[axis];
      angle += rest % r->shape.dims[axis] * r->angle_strides[axis];
    }
    for (i64 i = 0, n = r->half; n > 0; i += LANES, n -= LANES) {
      const vec first = load_n(r->x + from + i, n), second = load_n(r->x + from + r->half + i, n);
      const vec cos = load_n(r->cos + angle + i, n), sin = load_n(r->sin + angle + i, n);
      store_n(r->y + 2 * row * r->half + i, first * cos - second * sin, n);
      store_n(r->y + (2 * row + 1) * r->half + i, second * cos + first * sin, n);
    }
  }
}

// The angles have half of x's last axis, and no more axes than it. The others broadcast.
OP(Rotate, .inputs = {"x: float", "cos: float", "sin: float"}, .outputs = {"y: float"}) {
  const gt_tensor x = gt_input(c, 0, "the input", ANY_RANK), cos = gt_input(c, 1, "the cosines", ANY_RANK);
  rotation r = {x.shape, 1, last_dim(cos), .x = x.data, .cos = cos.data, .sin = gt_input_shaped(c, 2, "the sines", cos.shape).data};
  const int missing = x.shape.rank - cos.shape.rank;
  bool fits = missing >= 0 && last_dim(x) == 2 * r.half;
  for (i64 axis = x.shape.rank - 2, x_stride = 2 * r.half, angle_stride = r.half; fits && axis >= 0; axis--) {
    const i64 own = x.shape.dims[axis], angles = axis >= missing ? cos.shape.dims[axis - missing] : 1;
    fits = own == angles || own == 1 || angles == 1;
    r.shape.dims[axis] = own == 1 ? angles : own;
    r.x_strides[axis] = own == 1 ? 0 : x_stride;
    r.angle_strides[axis] = angles == 1 ? 0 : angle_stride;
    x_stride *= own, angle_stride *= angles;
  }
  gt_require(c, fits, "the angles do not fit the input");
  const gt_tensor y = gt_output(c, 0, r.shape, x);
  if (y.count == 0) return;
  r.y = y.data;
  r.rows = y.count / (2 * r.half);
  r.task_rows = ceil_div(TASK_FLOATS, 2 * r.half);
  gt_computed(c, gt_pool_run(rotate_task, &r, ceil_div(r.rows, r.task_rows), 0));
}
