// HistogramSummary, with its mask for values that are not finite.
#include <stdlib.h>

#include "histogram.h"
#include "op.h"

// The fields of TensorFlow's Summary, Summary.Value and HistogramProto, and protobuf's wire types.
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_HISTOGRAM = 5, HISTOGRAM_FIRST_NUMBER = 1, HISTOGRAM_LIMITS = 6, HISTOGRAM_COUNTS = 7 };
enum { FIXED64 = 1, DELIMITED = 2, MAX_HEADER = 11 };

// A message is written from its end, so that each part's length is known before its header.
static char *prepend(char *at, const void *bytes, size_t size) { return memcpy(at - size, bytes, size); }

static char *prepend_header(char *at, int field, size_t size) {
  char header[MAX_HEADER] = {field << 3 | DELIMITED};
  int length = 1;
  for (; size >= 0x80; size >>= 7) header[length++] = (char)(size | 0x80);
  header[length++] = (char)size;
  return prepend(at, header, length);
}

static char *prepend_field(char *at, int field, const void *bytes, size_t size) {
  return prepend_header(prepend(at, bytes, size), field, size);
}

// prepend_histogram joins each run of empty buckets into one, as TensorFlow does.
static char *prepend_histogram(char *end, const gt_histogram *h, i64 count) {
  double limits[GT_MAX_BUCKETS], counts[GT_MAX_BUCKETS];
  int kept = 0;
  for (int i = 0; i < h->buckets; i++) {
    if (h->counts[i] == 0 && i + 1 < h->buckets && h->counts[i + 1] == 0) continue;
    limits[kept] = h->limits[i];
    counts[kept++] = (double)h->counts[i];
  }
  char *at = prepend_field(end, HISTOGRAM_COUNTS, counts, kept * sizeof(double));
  at = prepend_field(at, HISTOGRAM_LIMITS, limits, kept * sizeof(double));
  const double numbers[] = {h->min, h->max, (double)count, h->sum, h->squares};
  for (int i = sizeof numbers / sizeof *numbers - 1; i >= 0; i--) {
    at = prepend(at, &numbers[i], sizeof(double));
    *--at = (HISTOGRAM_FIRST_NUMBER + i) << 3 | FIXED64;
  }
  return prepend_header(at, VALUE_HISTOGRAM, end - at);
}

KERNEL(histogram_summary) {
  gt_tensor tag = gt_input(c, 0, "the tag", 0), values = gt_input(c, 1, "the values", ANY_RANK);
  gt_tensor summary = gt_output(c, 0, (gt_shape){0}, NO_TENSOR);
  if (c->failed) return;
  size_t tag_size = gt_tf.TF_StringGetSize(tag.data), room = tag_size + 2 * GT_MAX_BUCKETS * sizeof(double) + 16 * MAX_HEADER;
  char *buffer = malloc(room);
  if (!gt_computed(c, buffer != NULL)) return;
  gt_histogram h;
  gt_count_values(&h, values.count, values.data);
  char *end = buffer + room, *at = prepend_histogram(end, &h, values.count);
  at = prepend_field(at, VALUE_TAG, gt_tf.TF_StringGetDataPointer(tag.data), tag_size);
  at = prepend_header(at, SUMMARY_VALUE, end - at);
  gt_tf.TF_StringCopy(summary.data, at, end - at);
  free(buffer);
}

const gt_op gt_summary_ops[] = {
    {"GraphtrainHistogramSummary", histogram_summary, {"tag: string", "values: float"}, {"summary: string"}},
    {NULL},
};
