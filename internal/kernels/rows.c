// Sums and updates of scattered rows, as a bag of embeddings has them. Both round as the stock ops do.
// They wait for memory and not for arithmetic, so they keep to one thread, and ask for each row well before its turn.
#include "op.h"

enum { ROWS_AHEAD = 12, MOST_FETCHED = 256 };

// A transfer adds row from[i] of the source, times weights[i * weight_stride], to row to[i] of the target.
// Without from, it takes row i. A negative to[i] drops the row.
typedef struct {
  i64 count, width, weight_stride;
  const i64 *from, *to;
  const float *source, *weights;
  float *target;
} transfer;

INLINE void fetch_row(const float *row, i64 width) {
  for (i64 j = 0; j < min64(width, MOST_FETCHED); j += LINE) __builtin_prefetch(row + j);
  __builtin_prefetch(row + width - 1);
}

static SIMD void add_rows(const transfer t) {
  for (i64 i = 0; i < t.count && t.width > 0; i++) {
    const i64 ahead = min64(i + ROWS_AHEAD, t.count - 1);
    fetch_row(t.from ? t.source + t.from[ahead] * t.width : t.target + t.to[ahead] * t.width, t.width);
    if (t.to[i] < 0) continue;
    const float *source = t.source + (t.from ? t.from[i] : i) * t.width, weight = t.weights[i * t.weight_stride];
    float *target = t.target + t.to[i] * t.width;
    for (i64 j = 0, n = t.width; n > 0; j += LANES, n -= LANES) {
      const vec product = load_n(source + j, n) * weight;
      store_n(target + j, load_n(target + j, n) + product, n);
    }
  }
}

// indices returns an input of count numbers, each at least least and below limit.
static const i64 *indices(gt_call *c, int index, const char *name, i64 count, i64 least, i64 limit) {
  const i64 *values = gt_input_shaped(c, index, name, vector_of(count)).data;
  for (i64 i = 0; i < count && !c->failed; i++) {
    if (values[i] < least || values[i] >= limit) gt_out_of_range(c, name, i, values[i], limit);
  }
  return values;
}

static void sum_rows(gt_call *c, gt_tensor table) {
  const gt_tensor weights = gt_input(c, 2, "the weights", 1);
  const i64 *segments = gt_input(c, 4, "the number of segments", 0).data;
  if (!gt_require(c, table.shape.rank == 2 && segments && *segments >= 0, "it needs a matrix, and 0 or more segments")) return;
  transfer t = {weights.count, last_dim(table), 1, .source = table.data, .weights = weights.data};
  t.from = indices(c, 1, "indices", t.count, 0, table.shape.dims[0]);
  t.to = indices(c, 3, "segment_ids", t.count, INT64_MIN, *segments);
  const gt_tensor sums = gt_output(c, 0, (gt_shape){2, {*segments, t.width}}, NO_TENSOR);
  clear(sums);
  t.target = sums.data;
  if (!c->failed) add_rows(t);
}

#define BAGS "indices: int64", "weights: float", "segment_ids: int64", "segments: int64"

OP(SumRows, .inputs = {"table: float", BAGS}, .outputs = {"sums: float"}) { sum_rows(c, gt_input(c, 0, "the table", 2)); }

OP(ResourceSumRows, .inputs = {"table: resource", BAGS}, .outputs = {"sums: float"}) { sum_rows(c, gt_table(c, 0, "the table")); }

OP(SubtractRows, .inputs = {"table: resource", "indices: int64", "rows: float", "rate: float"}) {
  const gt_tensor table = gt_table(c, 0, "the table"), rows = gt_input(c, 2, "the rows", 2);
  const float *rate = gt_input(c, 3, "the rate", 0).data;
  if (!gt_require(c, table.shape.rank == 2 && last_dim(table) == last_dim(rows), "the rows do not fit the table")) return;
  const float weight = -*rate;
  transfer t = {rows.shape.dims[0], last_dim(rows), .source = rows.data, .weights = &weight, .target = table.data};
  t.to = indices(c, 1, "indices", t.count, 0, table.shape.dims[0]);
  if (!c->failed) add_rows(t);
}
