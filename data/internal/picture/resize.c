// The inner loops of resizing. They are in C because its compiler vectorises them: in Go they took longer
// than decoding the JPEG.
#include "resize.h"

#define HALF (1u << (GT_WEIGHT_BITS - 1))
#define BLOCK 512

void gt_resize_columns(uint8_t *restrict out, const uint8_t *restrict in, size_t stride, size_t height,
                       const gt_window *windows, const uint16_t *weights) {
  for (size_t y = 0; y < height; weights += windows[y++].count) {
    for (size_t from = 0; from < stride; from += BLOCK) {
      size_t n = stride - from < BLOCK ? stride - from : BLOCK;
      uint32_t sums[BLOCK];
      for (size_t i = 0; i < n; i++) sums[i] = HALF;
      for (size_t k = 0; k < (size_t)windows[y].count; k++) {
        const uint8_t *row = in + (windows[y].first + k) * stride + from;
        uint16_t weight = weights[k];
        for (size_t i = 0; i < n; i++) sums[i] += (uint32_t)weight * (uint16_t)row[i];
      }
      for (size_t i = 0; i < n; i++) out[y * stride + from + i] = sums[i] >> GT_WEIGHT_BITS;
    }
  }
}

static void resize_rgb_row(uint8_t *restrict out, const uint8_t *restrict in, size_t width, const gt_window *windows,
                           const uint16_t *weights) {
  for (size_t x = 0; x < width; x++, out += 3) {
    uint32_t red = HALF, green = HALF, blue = HALF;
    const uint8_t *pixel = in + 3 * (size_t)windows[x].first;
    for (const uint16_t *end = weights + windows[x].count; weights < end; weights++, pixel += 3) {
      red += *weights * pixel[0];
      green += *weights * pixel[1];
      blue += *weights * pixel[2];
      __asm__("" : "+r"(red));  // keeps this loop scalar: it is too short to repay a vector prologue
    }
    out[0] = red >> GT_WEIGHT_BITS;
    out[1] = green >> GT_WEIGHT_BITS;
    out[2] = blue >> GT_WEIGHT_BITS;
  }
}

void gt_resize_rows(uint8_t *restrict out, const uint8_t *restrict in, size_t height, size_t in_width, size_t width,
                    size_t channels, const gt_window *windows, const uint16_t *weights) {
  for (size_t y = 0; y < height; y++, in += in_width * channels, out += width * channels) {
    if (channels == 3) {
      resize_rgb_row(out, in, width, windows, weights);
      continue;
    }
    const uint16_t *own = weights;
    for (size_t x = 0; x < width; own += windows[x++].count) {
      for (size_t c = 0; c < channels; c++) {
        uint32_t sum = HALF;
        for (size_t k = 0; k < (size_t)windows[x].count; k++) sum += own[k] * in[(windows[x].first + k) * channels + c];
        out[x * channels + c] = sum >> GT_WEIGHT_BITS;
      }
    }
  }
}
