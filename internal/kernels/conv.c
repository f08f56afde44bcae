// The choice between the two methods of convolution. It depends on shapes alone, never on a timing,
// so that a run can be repeated bit for bit.
#include "winograd.h"

// Rough costs in cycles, for one vector of channels. A multiply-add of a whole panel takes one.
enum { TILE_TRANSFORM_COST = 100, FILTER_TRANSFORM_COST = 300 };

static bool winograd_is_cheaper(const gt_window *s, bool backward) {
  if (s->stride_y != 1 || s->stride_x != 1 || s->rows != s->columns || (s->rows != 3 && s->rows != 5)) return false;
  i64 step = SPAN + 1 - s->rows;
  i64 from = backward ? s->out_channels : s->channels, to = backward ? s->channels : s->out_channels;
  i64 height = backward ? s->height : s->out_height, width = backward ? s->width : s->out_width;
  double tiles = (double)s->batch * ceil_div(height, step) * ceil_div(width, step);
  double panel_rows = (double)from * ceil_div(to, PANEL), vectors = ceil_div(from, LANES) + ceil_div(to, LANES);
  double winograd = tiles * (POINTS * panel_rows + TILE_TRANSFORM_COST * vectors) + 2 * FILTER_TRANSFORM_COST * panel_rows;

  double pixels = (double)s->batch * s->out_height * s->out_width, patch = (double)s->rows * s->columns * s->channels;
  double patches = (pixels + PANEL_ROWS) * patch * (ceil_div(s->out_channels, PANEL) + 1.0 / LANES);
  return winograd < patches;
}

bool gt_conv(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue) {
  return (winograd_is_cheaper(s, false) ? gt_winograd : gt_patches)(s, x, w, y, epilogue);
}

bool gt_conv_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw) {
  return (winograd_is_cheaper(s, true) ? gt_winograd_gradient : gt_patches_gradient)(s, x, w, dy, dx, dw);
}
