// The ops that only move or convert data.
#include "op.h"

static void crop_or_gradient(gt_call *c, bool gradient) {
  const gt_attrs *a = c->attrs;
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_tensor y = gt_output(c, 0, (gt_shape){4, {x.shape.dims[0], a->size[0], a->size[1], a->size[2]}}, NO_TENSOR);
  if (y.count == 0 || x.count == 0) {
    clear(y);
    return;
  }
  const i64 *given = x.shape.dims + 1;
  gt_crop_shape s = {x.shape.dims[0], gradient ? a->size : given, gradient ? given : a->size, a->begin, a->strides};
  gt_computed(c, gt_crop(&s, gradient, x.data, y.data));
}

KERNEL(crop) { crop_or_gradient(c, false); }
KERNEL(crop_grad) { crop_or_gradient(c, true); }

KERNEL(normalize) {
  gt_tensor x = gt_input(c, 0, "the input", ANY_RANK), mean = gt_input(c, 1, "the mean", ANY_RANK);
  if (mean.shape.rank > 0) gt_require_shape(c, "the mean", mean.shape, vector_of(last_dim(x)));
  gt_tensor factor = gt_input_shaped(c, 2, "the factor", mean.shape), y = gt_output(c, 0, x.shape, NO_TENSOR);
  if (y.count > 0) gt_computed(c, gt_normalize(x.count, mean.count, x.data, mean.data, factor.data, y.data));
}

#define CROP "begin: list(int)", "strides: list(int)", "size: list(int)"

const gt_op gt_layout_ops[] = {
    {"GraphtrainCrop", crop, {"x: float"}, {"y: float"}, {CROP}},
    {"GraphtrainCropGrad", crop_grad, {"dy: float"}, {"dx: float"}, {CROP}},
    {"GraphtrainNormalize", normalize, {"x: uint8", "mean: float", "factor: float"}, {"y: float"}},
    {NULL},
};
