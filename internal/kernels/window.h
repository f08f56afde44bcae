// What the ops that slide a window over images share.
#ifndef GRAPHTRAIN_WINDOW_H
#define GRAPHTRAIN_WINDOW_H

#include "op.h"

#define SLIDING "strides: list(int)", "same: bool", "padding: list(int)"

// slide finds the outputs along one axis, and the padding before the first, by TensorFlow's rules.
static inline void slide(gt_call *c, int axis, i64 length, i64 window, i64 *outputs, i64 *before) {
  const i64 stride = gt_ints(c, "strides", 2, 1)[axis], *padding = gt_ints(c, "padding", 4, 0) + 2 * axis;
  if (gt_bool(c, "same")) {
    *outputs = ceil_div(length, stride);
    *before = max64(0, (*outputs - 1) * stride + window - length) / 2;
    return;
  }
  i64 padded = length + padding[0] + padding[1];
  *outputs = (padded - window + stride) / stride;
  *before = padding[0];
  gt_require(c, *outputs >= 0, "a window of %lld does not fit %lld padded pixels", (long long)window, (long long)padded);
}

static inline gt_window window_over(gt_call *c, gt_shape x, i64 rows, i64 columns, i64 out_channels) {
  const i64 *strides = gt_ints(c, "strides", 2, 1);
  gt_window s = {x.dims[0], x.dims[1], x.dims[2], x.dims[3], .out_channels = out_channels, .rows = rows, .columns = columns,
                 .stride_y = strides[0], .stride_x = strides[1]};
  if (gt_require(c, max64(max64(s.height, s.width), max64(rows, columns)) <= INT32_MAX, "the image or window is too large")) {
    slide(c, 0, s.height, rows, &s.out_height, &s.pad_top);
    slide(c, 1, s.width, columns, &s.out_width, &s.pad_left);
  }
  return s;
}

static inline gt_shape out_shape(const gt_window *s) {
  return (gt_shape){4, {s->batch, s->out_height, s->out_width, s->out_channels}};
}

#endif
