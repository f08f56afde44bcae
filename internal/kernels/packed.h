// The right side of a product, packed as panels in one of the formats. A panel's slices follow each other in memory.
//
// BFLOAT16 keeps two rows of floats in one, and is only for values that lose nothing by it. INT8 keeps two rows of pairs in
// one: an integer is a byte times a multiplier that 32 terms share. A row of multipliers starts each block of 32 pairs.
#ifndef GRAPHTRAIN_PACKED_H
#define GRAPHTRAIN_PACKED_H

#include "op.h"
#include "quantize.h"

enum {
  PACK_COLUMNS = WIDE_PANELS * PANEL,  // are packed or expanded at a time
  BLOCK_PAIRS = 32,
  FEWEST_FOR_INTEGERS = 32,  // columns and terms: with fewer, rounding costs what the integers save
};

// expanded is the format in which one is multiplied.
static inline gt_format expanded(gt_format f) { return f == BFLOAT16 ? FLOAT32 : f == INT8 ? INT16 : f; }

// format_for does not look at the rows, so that an example's result does not depend on its batch.
static inline gt_format format_for(gt_format wanted, i64 depth, i64 columns) {
  return expanded(wanted) == INT16 && min64(depth, columns) < FEWEST_FOR_INTEGERS ? FLOAT32 : wanted;
}

// slice_of cuts a depth evenly into the parts that are multiplied at a time.
static inline i64 slice_of(gt_format f, i64 depth) {
  return min64(depth, round_up(ceil_div(depth, ceil_div(depth, PANEL_DEPTH)), expanded(f) == INT16 ? 2 * LINE : LINE / 2));
}

// panel_floats is the room for one slice of a panel.
static inline i64 panel_floats(gt_format f, i64 depth) {
  const i64 pairs = pairs_in(depth);
  if (f == INT8) return PANEL * (pairs_in(pairs) + ceil_div(pairs, BLOCK_PAIRS) + 1);
  return PANEL * (f == FLOAT32 ? depth : f == BFLOAT16 ? pairs : pairs + 1);
}

typedef struct {
  float *data;
  gt_format format;
  i64 depth, columns, slice, apart;
} gt_packed;

// packed_layout leaves it to the caller to find room, which is apart floats for each panel.
static inline gt_packed packed_layout(gt_format f, i64 depth, i64 columns, i64 slice) {
  const i64 apart = depth / slice * panel_floats(f, slice) + (depth % slice ? panel_floats(f, depth % slice) : 0);
  return (gt_packed){NULL, f, depth, columns, slice, apart};
}

// packed_at finds the slice that starts at k, of the panel that starts at column.
static inline float *packed_at(const gt_packed *p, i64 k, i64 column) {
  return p->data + column / PANEL * p->apart + k / p->slice * panel_floats(p->format, p->slice);
}

// pack_panels packs one slice in FLOAT32 or INT16.
static inline void pack_panels(gt_format f, float *panels, i64 apart, gt_matrix b, i64 depth, i64 columns) {
  (f == INT16 ? gt_quantize_panels : gt_panel_pack_apart)(panels, apart, b, depth, columns);
}

// gt_pack fills p from b, on the pool.
bool gt_pack(const gt_packed *p, gt_matrix b);

// gt_expand returns slice k of some columns in the format in which they are multiplied. If they are not in it, it uses scratch.
gt_panels gt_expand(const gt_packed *p, i64 k, i64 column, i64 columns, float *scratch);

// gt_multiply_stream sets c to a few rows of a times some columns of p, which it reads in the order of memory.
// The bits are those that more rows would give.
void gt_multiply_stream(i64 rows, gt_matrix a, const gt_packed *p, i64 column, i64 columns, float *c, i64 c_row, float *scratch);

// stream_floats is the scratch that this needs: expanded panels, and then the integers of each slice of a.
static inline i64 stream_floats(const gt_packed *p, i64 rows) {
  return WIDE_PANELS * panel_floats(expanded(p->format), p->slice) + ceil_div(p->depth, p->slice) * rows * left_stride(p->slice);
}

// An op with this attribute also takes weights that gt_pack_weights made.
#define PACKED "packed: bool = false"

typedef struct {
  gt_right right;
  i64 depth, columns;
} gt_weights;

// gt_weights_input reads a matrix, or packed weights, which were transposed as they were packed.
gt_weights gt_weights_input(gt_call *c, int index, const char *name, bool transposed);

#endif
