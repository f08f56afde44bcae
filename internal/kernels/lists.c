// Gather, Unique, Where and sums by segment, for vectors. The stock ops take several times as long over each element.
#include "op.h"

static inline i64 element(gt_tensor t, i64 i) { return t.element_bytes == 8 ? ((const i64 *)t.data)[i] : ((const int32_t *)t.data)[i]; }

static inline void set_element(gt_tensor t, i64 i, i64 value) {
  if (t.element_bytes == 8) {
    ((i64 *)t.data)[i] = value;
  } else {
    ((int32_t *)t.data)[i] = (int32_t)value;
  }
}

OP(Take, .inputs = {"x: T", "indices: Tindices"}, .outputs = {"y: T"}, .attrs = {"T: {float, int32, int64}", "Tindices: {int32, int64}"}) {
  const gt_tensor x = gt_input(c, 0, "the values", 1), indices = gt_input(c, 1, "indices", 1);
  const gt_tensor y = gt_output(c, 0, indices.shape, NO_TENSOR);
  for (i64 i = 0; i < y.count; i++) {
    const i64 at = element(indices, i);
    if (at < 0 || at >= x.count) {
      gt_out_of_range(c, "indices", i, at, x.count);
      return;
    }
    set_element(y, i, element(x, at));
  }
}

// The distinct values are numbered in order of appearance. A slot of the hash table holds such a number, or -1.
OP(Unique, .inputs = {"x: T"}, .outputs = {"distinct: T", "numbers: int32"}, .attrs = {"T: {int32, int64}"}) {
  const gt_tensor x = gt_input(c, 0, "the values", 1);
  if (!gt_require(c, x.count <= INT32_MAX, "there are too many values")) return;
  int32_t *numbers = gt_output(c, 1, x.shape, NO_TENSOR).data;
  int slot_bits = 1;
  while ((i64)1 << slot_bits < 3 * x.count) slot_bits++;
  const i64 slot_count = (i64)1 << slot_bits;
  i64 count = 0, *distinct = (i64 *)gt_pool_shared(GT_SHARED_KERNEL, 2 * x.count + slot_count);
  if (!gt_computed(c, distinct != NULL)) return;
  int32_t *slots = memset(distinct + x.count, -1, slot_count * sizeof(int32_t));
  for (i64 i = 0; i < x.count; i++) {
    const i64 value = element(x, i);
    i64 slot = (uint64_t)value * 0x9e3779b97f4a7c15 >> (64 - slot_bits);
    while (slots[slot] >= 0 && distinct[slots[slot]] != value) slot = (slot + 1) & (slot_count - 1);
    if (slots[slot] < 0) distinct[slots[slot] = (int32_t)count++] = value;
    numbers[i] = slots[slot];
  }
  const gt_tensor y = gt_output(c, 0, vector_of(count), NO_TENSOR);
  for (i64 i = 0; i < y.count; i++) set_element(y, i, distinct[i]);
}

OP(Where, .inputs = {"x: bool"}, .outputs = {"places: int64"}) {
  const gt_tensor x = gt_input(c, 0, "the values", 1);
  const unsigned char *holds = x.data;
  i64 count = 0;
  for (i64 i = 0; i < x.count; i++) count += holds[i] != 0;
  const gt_tensor y = gt_output(c, 0, (gt_shape){2, {count, 1}}, NO_TENSOR);
  i64 *places = y.data;
  for (i64 i = 0, found = 0; found < y.count; found += holds[i++] != 0) places[found] = i;  // a branch would be a toss-up
}

OP(SegmentSum, .inputs = {"x: T", "segment_ids: Tindices", "segments: int64"}, .outputs = {"sums: T"},
   .attrs = {"T: {float, int64}", "Tindices: {int32, int64}"}) {
  const gt_tensor x = gt_input(c, 0, "the values", 1), ids = gt_input_shaped(c, 1, "segment_ids", x.shape);
  const i64 *segments = gt_input(c, 2, "the number of segments", 0).data;
  if (!gt_require(c, segments && *segments >= 0, "it needs 0 or more segments")) return;
  const gt_tensor y = gt_output(c, 0, vector_of(*segments), NO_TENSOR);
  if (y.count > 0) memset(y.data, 0, y.count * y.element_bytes);
  for (i64 i = 0; i < x.count; i++) {
    const i64 to = element(ids, i);
    if (to >= y.count) {
      gt_out_of_range(c, "segment_ids", i, to, y.count);
      return;
    }
    if (to >= 0 && x.element_bytes == 8) ((uint64_t *)y.data)[to] += ((const uint64_t *)x.data)[i];
    if (to >= 0 && x.element_bytes == 4) ((float *)y.data)[to] += ((const float *)x.data)[i];
  }
}
