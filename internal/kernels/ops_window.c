// The ops that slide a window over images: convolution and max pooling, and their gradients.
#include "op.h"

// slide finds the outputs along one axis, and the padding before the first, by TensorFlow's rules.
static void slide(gt_call *c, int axis, i64 length, i64 window, i64 *outputs, i64 *before) {
  const i64 stride = c->attrs->strides[axis], *padding = c->attrs->padding + 2 * axis;
  if (c->attrs->same) {
    *outputs = ceil_div(length, stride);
    *before = max64(0, (*outputs - 1) * stride + window - length) / 2;
    return;
  }
  i64 padded = length + padding[0] + padding[1];
  *outputs = (padded - window + stride) / stride;
  *before = padding[0];
  gt_require(c, *outputs >= 0, "a window of %lld does not fit %lld padded pixels", (long long)window, (long long)padded);
}

static gt_window window_over(gt_call *c, gt_shape x, i64 rows, i64 columns, i64 out_channels) {
  gt_window s = {x.dims[0], x.dims[1], x.dims[2], x.dims[3], .out_channels = out_channels, .rows = rows, .columns = columns,
                 .stride_y = c->attrs->strides[0], .stride_x = c->attrs->strides[1]};
  if (gt_require(c, max64(max64(s.height, s.width), max64(rows, columns)) <= INT32_MAX, "the image or window is too large")) {
    slide(c, 0, s.height, rows, &s.out_height, &s.pad_top);
    slide(c, 1, s.width, columns, &s.out_width, &s.pad_left);
  }
  return s;
}

static gt_shape out_shape(const gt_window *s) { return (gt_shape){4, {s->batch, s->out_height, s->out_width, s->out_channels}}; }

static gt_window conv_window(gt_call *c, gt_shape x, gt_shape filter) {
  gt_require(c, filter.dims[2] == x.dims[3], "the filter is for %lld channels, but the input has %lld",
             (long long)filter.dims[2], (long long)x.dims[3]);
  gt_require(c, filter.dims[0] > 0 && filter.dims[1] > 0 && filter.dims[2] > 0 && filter.dims[3] > 0, "the filter is empty");
  return window_over(c, x, filter.dims[0], filter.dims[1], filter.dims[3]);
}

KERNEL(conv) {
  gt_tensor x = gt_input(c, 0, "the input", 4), w = gt_input(c, 1, "the filter", 4);
  gt_window s = conv_window(c, x.shape, w.shape);
  gt_tensor bias = gt_last_input(c, 2, "bias", vector_of(s.out_channels)), y = gt_output(c, 0, out_shape(&s), NO_TENSOR);
  if (y.count == 0 || !gt_require(c, x.count > 0, "the input has no pixels")) return;
  gt_computed(c, gt_conv(&s, x.data, w.data, y.data, (gt_epilogue){bias.data, c->attrs->slope}));
}

// sizes stands for a tensor of which an input gives only the shape.
static gt_tensor sizes(gt_call *c, int index, const char *name) {
  const int32_t *dims = gt_input_shaped(c, index, name, vector_of(4)).data;
  gt_tensor t = {{4}, .input = -1};
  for (int i = 0; i < 4 && !c->failed; i++) gt_require(c, (t.shape.dims[i] = dims[i]) >= 0, "%s must not be negative", name);
  return t;
}

static void conv_gradients(gt_call *c, gt_tensor x, gt_tensor w, bool of_input, bool of_filter) {
  gt_window s = conv_window(c, x.shape, w.shape);
  gt_tensor dy = gt_input_shaped(c, 2, "the gradient", out_shape(&s));
  gt_tensor dx = of_input ? gt_output(c, 0, x.shape, NO_TENSOR) : NO_TENSOR;
  gt_tensor dw = of_filter ? gt_output(c, of_input, w.shape, NO_TENSOR) : NO_TENSOR;
  if (c->failed) return;
  if (dy.count == 0 || s.height == 0 || s.width == 0) {
    clear(dx);
    clear(dw);
    return;
  }
  gt_computed(c, gt_conv_gradient(&s, x.data, w.data, dy.data, dx.data, dw.data));
}

KERNEL(conv_grad) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  conv_gradients(c, x, gt_input(c, 1, "the filter", 4), true, true);
}

KERNEL(conv_input_grad) {
  gt_tensor x = sizes(c, 0, "the input's sizes");
  conv_gradients(c, x, gt_input(c, 1, "the filter", 4), true, false);
}

KERNEL(conv_filter_grad) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  conv_gradients(c, x, sizes(c, 1, "the filter's sizes"), false, true);
}

static gt_window pool_window(gt_call *c, gt_tensor x) {
  const gt_attrs *a = c->attrs;
  for (int i = 0; i < 4; i++) gt_require(c, a->padding[i] < a->window[i / 2], "the padding must be smaller than the window");
  gt_window s = window_over(c, x.shape, a->window[0], a->window[1], x.shape.dims[3]);
  gt_require(c, s.height > 0 && s.width > 0, "the input has no pixels");
  return s;
}

KERNEL(max_pool) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_window s = pool_window(c, x);
  gt_tensor y = gt_output(c, 0, out_shape(&s), NO_TENSOR);
  if (y.count > 0) gt_computed(c, gt_max_pool(&s, x.data, y.data));
}

KERNEL(max_pool_grad) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  gt_window s = pool_window(c, x);
  gt_tensor y = gt_input_shaped(c, 1, "the output", out_shape(&s)), dy = gt_input_shaped(c, 2, "the gradient", y.shape);
  gt_tensor dx = gt_output(c, 0, x.shape, !c->failed && gt_pool_tiles_image(&s) ? x : NO_TENSOR);
  if (dx.count > 0) gt_computed(c, gt_max_pool_gradient(&s, x.data, y.data, dy.data, dx.data));
}

#define SLIDING "strides: list(int)", "same: bool", "padding: list(int)"

const gt_op gt_window_ops[] = {
    {"GraphtrainConv", conv, {"x: float", "filter: float", "bias: biases * float"}, {"y: float"},
     {SLIDING, "biases: int >= 0", "slope: float"}},
    {"GraphtrainConvGrad", conv_grad, {"x: float", "filter: float", "dy: float"}, {"dx: float", "dfilter: float"}, {SLIDING}},
    {"GraphtrainConvInputGrad", conv_input_grad, {"x_sizes: int32", "filter: float", "dy: float"}, {"dx: float"}, {SLIDING}},
    {"GraphtrainConvFilterGrad", conv_filter_grad, {"x: float", "filter_sizes: int32", "dy: float"}, {"dfilter: float"},
     {SLIDING}},
    {"GraphtrainMaxPool", max_pool, {"x: float"}, {"y: float"}, {SLIDING, "window: list(int)"}},
    {"GraphtrainMaxPoolGrad", max_pool_grad, {"x: float", "y: float", "dy: float"}, {"dx: float"},
     {SLIDING, "window: list(int)"}},
    {NULL},
};
