// The arithmetic that several files share. Images are NHWC and filters HWIO, all float32.
// Callers hold the pool, have checked the shapes and pass no empty tensor. False means out of memory.
#ifndef GRAPHTRAIN_COMPUTE_H
#define GRAPHTRAIN_COMPUTE_H

#include "curves.h"
#include "pool.h"

// Element (i, j) of a matrix is data[i*row + j*column]. One of the two strides is 1.
typedef struct {
  const float *data;
  i64 row, column;
} gt_matrix;

// What gt_choose_instructions chose.
extern bool gt_wide, gt_vnni;

// A product is taken in floats, or in the 16-bit integers of quantize.h. The other two formats keep those in half the room,
// and are only for weights that were packed beforehand. Package kernels has the same numbers.
typedef enum { FLOAT32, INT16, BFLOAT16, INT8, FORMATS } gt_format;

// The right side of a product is a matrix, or panels that were packed beforehand.
typedef struct {
  gt_matrix matrix;
  gt_format format;
  const float *packed;
} gt_right;

// An epilogue adds a bias to each channel, unless that is NULL, and then activates.
typedef struct {
  const float *bias;
  float slope;
  gt_curve curve;  // only for gt_matmul, which puts the curve of its result into curved. The two may be the same.
  float *curved;
} gt_epilogue;

#define NO_EPILOGUE ((gt_epilogue){NULL, NO_ACTIVATION})

// A window of rows by columns pixels slides over the input, starting pad pixels outside it.
typedef struct {
  i64 batch, height, width, channels;
  i64 out_height, out_width, out_channels;
  i64 rows, columns, stride_y, stride_x, pad_top, pad_left;
  gt_format format;  // of the products of patches
} gt_window;

// gt_matmul sets c (rows by columns) to a times b, or adds that to it.
bool gt_matmul(i64 rows, i64 columns, i64 depth, gt_matrix a, gt_right b, float *c, bool add, gt_epilogue epilogue);

// The two methods of convolution. dx or dw may be NULL.
bool gt_winograd(const gt_window *s, const float *x, const float *w, float *y, gt_epilogue epilogue);
bool gt_winograd_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw);
bool gt_patches(const gt_window *s, const float *x, gt_right w, float *y, gt_epilogue epilogue);
bool gt_patches_gradient(const gt_window *s, const float *x, const float *w, const float *dy, float *dx, float *dw);

#endif
