// Streaming over a matrix whose columns are channels, for the kernels that memory bandwidth limits.
#ifndef GRAPHTRAIN_CHANNELS_H
#define GRAPHTRAIN_CHANNELS_H

#include "compute.h"

// A strip is a few rows of one vector of channels. It starts at index at; the next row is stride further on.
typedef struct {
  i64 at, stride, rows, channel, lanes;
} strip;

enum { STRIP_ROWS = 4 };

// row_parts is how many ranges of rows are worked on, and summed, separately.
static inline i64 row_parts(i64 rows, i64 channels) { return part_count(rows, max64(32, 16384 / channels), 64); }

// for_strips visits one part's strips in the order of memory. visit is inlined, once for whole strips.
INLINE void for_strips(i64 rows, i64 channels, i64 part, void (*visit)(const void *, strip), const void *context) {
  const i64 parts = row_parts(rows, channels), end = share(rows, parts, part + 1);
  for (i64 row = share(rows, parts, part); row < end; row += STRIP_ROWS) {
    i64 c = 0;
    if (row + STRIP_ROWS <= end) {
      for (; c + LANES <= channels; c += LANES) visit(context, (strip){row * channels + c, channels, STRIP_ROWS, c, LANES});
    }
    for (; c < channels; c += LANES) {
      visit(context, (strip){row * channels + c, channels, min64(STRIP_ROWS, end - row), c, channels - c});
    }
  }
}

INLINE void accumulate(float *sum, vec v) { store(sum, load(sum) + v); }

// padded is the room for one value per channel. It fills whole cache lines, which threads then do not share.
static inline i64 padded(i64 channels) { return round_up(channels, 2 * LANES); }

#endif
