// Counts values into TensorFlow's histogram buckets, with a table in place of its binary search.
#include "histogram.h"

#include <float.h>
#include <math.h>
#include <pthread.h>

// Floats that share their exponent and first four mantissa bits differ by less than a bucket's 10%,
// so at most one limit lies among them.
enum { CELL_SHIFT = 19, CELLS = 1 << (31 - CELL_SHIFT) };

static double limits[GT_MAX_BUCKETS];
static int zero_at;                  // the index of the limit 0
static uint16_t limits_below[CELLS];  // the positive limits that are at most a cell's smallest value

static void make_tables(void) {
  double positive[GT_MAX_BUCKETS / 2];
  for (double limit = 1e-12; limit < 1e20; limit *= 1.1) positive[zero_at++] = limit;
  positive[zero_at++] = DBL_MAX;
  for (int i = 0; i < zero_at; i++) {
    limits[zero_at + 1 + i] = positive[i];
    limits[zero_at - 1 - i] = -positive[i];
  }
  for (uint32_t cell = 0, below = 0; cell < CELLS; cell++) {
    uint32_t bits = cell << CELL_SHIFT;
    float smallest;
    memcpy(&smallest, &bits, sizeof smallest);
    while (isfinite(smallest) && positive[below] <= smallest) below++;
    limits_below[cell] = below;
  }
}

void gt_count_values(gt_histogram *h, i64 count, const float *values) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_tables);
  *h = (gt_histogram){.buckets = 2 * zero_at + 1, .limits = limits};
  double min = DBL_MAX, max = -DBL_MAX, sum = 0, squares = 0;
  for (i64 i = 0; i < count; i++) {
    float value = isfinite(values[i]) ? values[i] : 0, magnitude = fabsf(value);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    int below = limits_below[bits >> CELL_SHIFT];
    below += limits[zero_at + 1 + below] <= magnitude;
    int negative = value < 0;  // signs are random, so a branch on this would cost more than all the rest
    h->counts[zero_at + 1 + below - negative * (2 * below + 1)]++;
    min = value < min ? value : min;
    max = value > max ? value : max;
    sum += value;
    squares += (double)value * value;
  }
  h->min = min;
  h->max = max;
  h->sum = sum;
  h->squares = squares;
}
