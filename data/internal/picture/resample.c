// The inner loops of resizing. They are in C because its compiler vectorises them: in Go they took longer
// than decoding the JPEG.
#include "resample.h"

#define HALF (1 << (GT_RESAMPLE_BITS - 1))
#define BLOCK 512

// A bicubic filter overshoots at edges.
static inline uint8_t to_byte(int32_t sum) {
  sum >>= GT_RESAMPLE_BITS;
  return sum < 0 ? 0 : sum > 255 ? 255 : sum;
}

static inline void resample_line(uint8_t *restrict out, const uint8_t *restrict in, ptrdiff_t step, size_t width,
                                 size_t channels, const gt_window *windows, const int32_t *weights) {
  for (size_t x = 0; x < width; x++, out += channels) {
    int32_t sums[3] = {HALF, HALF, HALF};
    const uint8_t *pixel = in + windows[x].first * step;
    for (const int32_t *end = weights + windows[x].count; weights < end; weights++, pixel += step) {
      for (size_t c = 0; c < channels; c++) sums[c] += *weights * pixel[c];
      __asm__("" : "+r"(sums[0]));  // keeps this loop scalar: it is too short to repay a vector prologue
    }
    for (size_t c = 0; c < channels; c++) out[c] = to_byte(sums[c]);
  }
}

void gt_resample_lines(uint8_t *restrict out, const uint8_t *restrict in, ptrdiff_t line_step, ptrdiff_t pixel_step,
                       size_t count, size_t width, size_t channels, const gt_window *windows, const int32_t *weights) {
  for (size_t y = 0; y < count; y++, in += line_step, out += width * channels) {
    if (channels == 3) {
      resample_line(out, in, pixel_step, width, 3, windows, weights);
    } else {
      resample_line(out, in, pixel_step, width, 1, windows, weights);
    }
  }
}

void gt_resample_columns(uint8_t *restrict out, const uint8_t *restrict in, size_t stride, size_t height,
                         const gt_window *windows, const int32_t *weights) {
  for (size_t y = 0; y < height; weights += windows[y++].count) {
    for (size_t from = 0; from < stride; from += BLOCK) {
      size_t n = stride - from < BLOCK ? stride - from : BLOCK;
      int32_t sums[BLOCK];
      for (size_t i = 0; i < n; i++) sums[i] = HALF;
      for (size_t k = 0; k < (size_t)windows[y].count; k++) {
        const uint8_t *row = in + (windows[y].first + k) * stride + from;
        // Every processor multiplies vectors of 16 bits, so the weight goes in two parts.
        int16_t high = weights[k] >> 16, low = weights[k] & 0xffff;
        if (low < 0) high++;
        for (size_t i = 0; i < n; i++) sums[i] += (int32_t)low * (int16_t)row[i] + (int16_t)(high * row[i]) * 65536;
      }
      for (size_t i = 0; i < n; i++) out[y * stride + from + i] = to_byte(sums[i]);
    }
  }
}
