#pragma once

#include <stddef.h>
#include <stdint.h>

// Weights are fixed-point, so that every machine gets the same pixels. Those of one output add up to 1.
#define GT_WEIGHT_BITS 15

// gt_window says that one output is made of count inputs from first on. Its weights follow those of the one before.
typedef struct {
  int32_t first, count;
} gt_window;

// gt_resize_columns makes height rows of stride bytes.
void gt_resize_columns(uint8_t *out, const uint8_t *in, size_t stride, size_t height, const gt_window *windows,
                       const uint16_t *weights);

// gt_resize_rows turns each of height rows from in_width pixels into width.
void gt_resize_rows(uint8_t *out, const uint8_t *in, size_t height, size_t in_width, size_t width, size_t channels,
                    const gt_window *windows, const uint16_t *weights);
