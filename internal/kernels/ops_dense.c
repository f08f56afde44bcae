// The ops of a dense layer.
#include "op.h"
#include "panel.h"

static gt_matrix matrix_of(gt_tensor t, bool transposed) {
  return transposed ? (gt_matrix){t.data, 1, t.shape.dims[1]} : (gt_matrix){t.data, t.shape.dims[1], 1};
}

KERNEL(matmul) {
  const bool ta = c->attrs->transpose_a, tb = c->attrs->transpose_b;
  gt_tensor a = gt_input(c, 0, "the left matrix", 2), b = gt_input(c, 1, "the right matrix", 2);
  const i64 rows = a.shape.dims[ta], depth = a.shape.dims[!ta], columns = b.shape.dims[!tb];
  gt_require(c, b.shape.dims[tb] == depth, "a matrix of %lld columns cannot multiply one of %lld rows", (long long)depth,
             (long long)b.shape.dims[tb]);
  gt_epilogue epilogue = {gt_last_input(c, 2, "bias", vector_of(columns)).data, c->attrs->slope};
  gt_tensor y = gt_output(c, 0, (gt_shape){2, {rows, columns}}, NO_TENSOR);
  if (y.count == 0) return;
  if (depth == 0) {
    clear(y);
    gt_finish_rows(y.data, columns, rows, columns, epilogue, 0);
    return;
  }
  gt_computed(c, gt_matmul(rows, columns, depth, matrix_of(a, ta), matrix_of(b, tb), y.data, false, epilogue));
}

static void epilogue_gradients(gt_call *c, bool activated) {
  gt_tensor dy = gt_input(c, 0, "the gradient", ANY_RANK), y = NO_TENSOR, dx = NO_TENSOR;
  if (activated) {
    gt_require(c, c->attrs->slope != NO_ACTIVATION, "a slope of 1 is no activation");
    y = gt_input_shaped(c, 1, "the activation", dy.shape);
    dx = gt_output(c, 0, dy.shape, dy);
  }
  gt_tensor dbias = gt_output(c, activated, vector_of(last_dim(dy)), NO_TENSOR);
  if (c->failed || dy.count == 0) {
    clear(dbias);
    return;
  }
  float slope = activated ? c->attrs->slope : NO_ACTIVATION;
  gt_computed(c, gt_epilogue_gradient(dy.count / dbias.count, dbias.count, dy.data, y.data, slope, dx.data, dbias.data));
}

KERNEL(activation_grad) { epilogue_gradients(c, true); }
KERNEL(bias_grad) { epilogue_gradients(c, false); }

const gt_op gt_dense_ops[] = {
    {"GraphtrainMatMul", matmul, {"a: float", "b: float", "bias: biases * float"}, {"y: float"},
     {"transpose_a: bool", "transpose_b: bool", "biases: int >= 0", "slope: float"}},
    {"GraphtrainActivationGrad", activation_grad, {"dy: float", "y: float"}, {"dx: float", "dbias: float"}, {"slope: float"}},
    {"GraphtrainBiasGrad", bias_grad, {"dy: float"}, {"dbias: float"}},
    {NULL},
};
