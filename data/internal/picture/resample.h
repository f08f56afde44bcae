#include <stddef.h>
#include <stdint.h>

// gt_window says that one output is made of count inputs from first on. Its weights follow those of the one before.
typedef struct {
  int32_t first, count;
} gt_window;

// These weights are signed, and have the precision of Pillow's, so that the pixels are the same as its own.
#define GT_RESAMPLE_BITS 22

// gt_resample_lines filters each of count lines into width pixels of 1 or 3 channels. In the input, lines are
// line_step bytes apart and their pixels pixel_step; either may be negative.
void gt_resample_lines(uint8_t *out, const uint8_t *in, ptrdiff_t line_step, ptrdiff_t pixel_step, size_t count,
                       size_t width, size_t channels, const gt_window *windows, const int32_t *weights);

// gt_resample_columns makes height rows of stride bytes.
void gt_resample_columns(uint8_t *out, const uint8_t *in, size_t stride, size_t height, const gt_window *windows,
                         const int32_t *weights);
