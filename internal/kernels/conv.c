// Convolution and its gradients. The choice between the two methods depends on shapes alone, never on a timing,
// so that a run can be repeated bit for bit.
#include "packed.h"
#include "window.h"
#include "winograd.h"

// Rough costs in cycles, for a group of channels, on every processor. A multiply-add of a whole panel takes one.
enum { GROUP = 8, TILE_TRANSFORM_COST = 100, FILTER_TRANSFORM_COST = 300, USUAL_BATCH = 16 };

static bool winograd_is_cheaper(const gt_window *s, bool backward) {
  if (s->stride_y != 1 || s->stride_x != 1 || s->rows != s->columns || (s->rows != 3 && s->rows != 5)) return false;
  i64 step = SPAN + 1 - s->rows;
  i64 from = backward ? s->out_channels : s->channels, to = backward ? s->channels : s->out_channels;
  i64 height = backward ? s->height : s->out_height, width = backward ? s->width : s->out_width;
  // The two methods round differently, and an example's result must not depend on its batch.
  const double batch = backward ? s->batch : USUAL_BATCH;
  double tiles = batch * ceil_div(height, step) * ceil_div(width, step);
  double panel_rows = (double)from * ceil_div(to, PANEL), vectors = ceil_div(from, GROUP) + ceil_div(to, GROUP);
  double winograd = tiles * (POINTS * panel_rows + TILE_TRANSFORM_COST * vectors) + 2 * FILTER_TRANSFORM_COST * panel_rows;

  double pixels = batch * s->out_height * s->out_width, patch = (double)s->rows * s->columns * s->channels;
  double patches = (pixels + PANEL_ROWS) * patch * (ceil_div(s->out_channels, PANEL) + 1.0 / GROUP);
  return winograd < patches;
}

static bool backward(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw) {
  return (winograd_is_cheaper(s, true) ? gt_winograd_gradient : gt_patches_gradient)(s, x, w, dy, dx, dw);
}

static gt_window conv_window(gt_call *c, gt_shape x, gt_shape filter) {
  gt_require(c, filter.dims[2] == x.dims[3], "the filter is for %lld channels, but the input has %lld",
             (long long)filter.dims[2], (long long)x.dims[3]);
  gt_require(c, filter.dims[0] > 0 && filter.dims[1] > 0 && filter.dims[2] > 0 && filter.dims[3] > 0, "the filter is empty");
  gt_window s = window_over(c, x, filter.dims[0], filter.dims[1], filter.dims[3]);
  s.format = gt_format_of(c);
  return s;
}

// A packed filter is a matrix with a row for each term of a patch, and comes with its window.
OP(Conv, .inputs = {"x: float", "filter: float", "bias: biases * float"}, .outputs = {"y: float"},
   .attrs = {SLIDING, INTEGERS, PACKED, "window: list(int) = []", "biases: int >= 0", "slope: float"}) {
  gt_tensor x = gt_input(c, 0, "the input", 4), w;
  gt_right filter;
  if (gt_bool(c, "packed")) {
    const gt_weights packed = gt_weights_input(c, 1, "the filter", false);
    const i64 *window = gt_ints(c, "window", 2, 1), taps = window[0] * window[1];
    gt_require(c, packed.depth % taps == 0, "the filter is not for this window");
    w.shape = (gt_shape){4, {window[0], window[1], packed.depth / taps, packed.columns}};
    filter = packed.right;
  } else {
    w = gt_input(c, 1, "the filter", 4);
    filter = (gt_right){{w.data, last_dim(w), 1}, gt_format_of(c)};
  }
  gt_window s = conv_window(c, x.shape, w.shape);
  gt_tensor bias = gt_last_input(c, 2, "bias", vector_of(s.out_channels)), y = gt_output(c, 0, out_shape(&s), NO_TENSOR);
  if (y.count == 0 || !gt_require(c, x.count > 0, "the input has no pixels")) return;
  const gt_epilogue epilogue = {bias.data, gt_float(c, "slope")};
  gt_computed(c, !filter.packed && winograd_is_cheaper(&s, false) ? gt_winograd(&s, x.data, filter.matrix.data, y.data, epilogue)
                                                                  : gt_patches(&s, x.data, filter, y.data, epilogue));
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
  gt_computed(c, backward(&s, x.data, w.data, dy.data, dx.data, dw.data));
}

OP(ConvGrad, .inputs = {"x: float", "filter: float", "dy: float"}, .outputs = {"dx: float", "dfilter: float"},
   .attrs = {SLIDING, INTEGERS}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  conv_gradients(c, x, gt_input(c, 1, "the filter", 4), true, true);
}

OP(ConvInputGrad, .inputs = {"x_sizes: int32", "filter: float", "dy: float"}, .outputs = {"dx: float"}, .attrs = {SLIDING, INTEGERS}) {
  gt_tensor x = sizes(c, 0, "the input's sizes");
  conv_gradients(c, x, gt_input(c, 1, "the filter", 4), true, false);
}

OP(ConvFilterGrad, .inputs = {"x: float", "filter_sizes: int32", "dy: float"}, .outputs = {"dfilter: float"},
   .attrs = {SLIDING, INTEGERS}) {
  gt_tensor x = gt_input(c, 0, "the input", 4);
  conv_gradients(c, x, sizes(c, 1, "the filter's sizes"), false, true);
}
