// The arithmetic, which knows nothing of TensorFlow. Images are NHWC and filters HWIO, all float32.
// Callers hold the pool, have checked the shapes and pass no empty tensor. False means out of memory.
#ifndef GRAPHTRAIN_COMPUTE_H
#define GRAPHTRAIN_COMPUTE_H

#include "pool.h"
#include "simd.h"

// Element (i, j) of a matrix is data[i*row + j*column]. One of the two strides is 1.
typedef struct {
  const float *data;
  i64 row, column;
} gt_matrix;

// An epilogue adds a bias to each channel, unless that is NULL, and then activates.
typedef struct {
  const float *bias;
  float slope;
} gt_epilogue;

#define NO_EPILOGUE ((gt_epilogue){NULL, NO_ACTIVATION})

// A window of rows by columns pixels slides over the input, starting pad pixels outside it.
typedef struct {
  i64 batch, height, width, channels;
  i64 out_height, out_width, out_channels;
  i64 rows, columns, stride_y, stride_x, pad_top, pad_left;
} gt_window;

// gt_matmul sets c (rows by columns) to a times b, or adds that to it.
bool gt_matmul(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_matrix b, float *c, bool add, gt_epilogue epilogue);

// gt_conv and gt_conv_gradient pick the cheaper of the two methods below them. dx or dw may be NULL.
bool gt_conv(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue);
bool gt_conv_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw);
bool gt_winograd(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue);
bool gt_winograd_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw);
bool gt_patches(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue);
bool gt_patches_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw);

// Batch norm computes activate((x - mean) * scale / sqrt(variance + epsilon) + offset + residual).
typedef struct {
  i64 rows, channels;
  const float *x, *scale, *offset, *mean, *variance;
  float epsilon, slope;
} gt_norm;

// gt_moments finds each channel's mean and biased variance.
bool gt_moments(i64 rows, i64 channels, const float *x, float *mean, float *variance);

// gt_batch_norm may write y over x or residual. residual may be NULL.
bool gt_batch_norm(const gt_norm *n, const float *residual, float *y);

// The gradient that arrives is dy plus more_dy, unless that is NULL. y is the forward result, or NULL if it can
// be recomputed, which it can without a residual. dsum receives the gradient before the activation, which is the
// residual's. dsum may lie over dy, and dx over x or dsum.
typedef struct {
  const float *dy, *more_dy, *y;
  float *dsum, *dx, *dscale, *doffset;
} gt_norm_gradients;

bool gt_batch_norm_gradient(const gt_norm *n, const gt_norm_gradients *g);

// gt_epilogue_gradient takes dy back through the activation that gave y, into dx, which may lie over dy,
// and sums the result into dbias. Without an activation y and dx are not used.
bool gt_epilogue_gradient(i64 rows, i64 channels, const float *dy, const float *y, float slope, float *dx, float *dbias);

bool gt_max_pool(const gt_window *s, const float *x, float *y);

// dx may lie over x if the windows tile the image: each pixel is in exactly one.
bool gt_pool_tiles_image(const gt_window *s);
bool gt_max_pool_gradient(const gt_window *s, const float *x, const float *y, const float *dy, float *dx);

// Element (y, x, c) of a cut image is element (y*strides[0], x*strides[1], c) + begin of the whole one, or zero
// outside it. whole, cut and begin each hold rows, columns and channels.
typedef struct {
  i64 batch;
  const i64 *whole, *cut, *begin, *strides;
} gt_crop_shape;

// gt_crop makes cut images from whole ones. Its gradient puts cut images back into zeros.
bool gt_crop(const gt_crop_shape *s, bool gradient, const float *from, float *to);

// gt_normalize sets y to (x - mean) * factor, where those two repeat after channels values.
bool gt_normalize(i64 count, i64 channels, const uint8_t *x, const float *mean, const float *factor, float *y);

// An update first adds decay times the weight to the gradient. Momentum uses only the first slot and beta1.
typedef struct {
  i64 count;
  float *weight, *slot[2];
  const float *gradient;
  float rate, decay, beta1, beta2, epsilon;
  bool nesterov;
} gt_update;

bool gt_momentum(const gt_update *u);
bool gt_adam(const gt_update *u);

#endif
