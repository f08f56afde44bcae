// Unique and Gather for vectors. The stock ops take several times as long over each element.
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
