#ifndef GRAPHTRAIN_HISTOGRAM_H
#define GRAPHTRAIN_HISTOGRAM_H

#include "simd.h"

enum { GT_MAX_BUCKETS = 1600 };

// Bucket i holds the values below limits[i] that no earlier bucket holds.
typedef struct {
  double min, max, sum, squares;
  int buckets;
  const double *limits;
  i64 counts[GT_MAX_BUCKETS];
} gt_histogram;

// gt_count_values counts a value that is not finite as 0.
void gt_count_values(gt_histogram *h, i64 count, const float *values);

#endif
