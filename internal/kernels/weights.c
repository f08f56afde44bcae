// Weights that never change are packed once, and kept in a tensor of floats: a cache line that describes them, then the panels.
#include "packed.h"
#include "register.h"

typedef struct {
  i64 format, depth, columns;
} header;

static gt_packed layout_of(header h) { return packed_layout(h.format, h.depth, h.columns, slice_of(h.format, h.depth)); }

static i64 floats_of(header h) { return LINE + ceil_div(h.columns, PANEL) * layout_of(h).apart; }

static bool is_bfloat16(const float *values, i64 count) {
  enum { RUN = 1024 };
  uint32_t seen = 0, word;
  for (i64 i = 0; i < count && (uint16_t)seen == 0;) {
    for (const i64 end = min64(count, i + RUN); i < end; i++) memcpy(&word, values + i, sizeof word), seen |= word;
  }
  return (uint16_t)seen == 0;
}

int gt_weights_format(int wanted, const float *values, i64 depth, i64 columns) {
  const gt_format f = format_for(wanted, depth, columns);
  return f == FLOAT32 && depth % 2 == 0 && is_bfloat16(values, depth * columns) ? BFLOAT16 : f;
}

i64 gt_weights_floats(int format, i64 depth, i64 columns) { return floats_of((header){format, depth, columns}); }

bool gt_pack_weights(float *to, int format, const float *values, i64 depth, i64 columns, bool transposed, i64 threads) {
  const header h = {format, depth, columns};
  memcpy(memset(to, 0, LINE * sizeof(float)), &h, sizeof h);
  gt_packed p = layout_of(h);
  p.data = to + LINE;
  if (!gt_pool_enter("packing", threads)) return false;
  const bool ok = gt_pack(&p, transposed ? (gt_matrix){values, 1, depth} : (gt_matrix){values, columns, 1});
  gt_pool_leave();
  return ok;
}

static gt_packed packed_in(const float *tensor) {
  header h;
  memcpy(&h, tensor, sizeof h);
  gt_packed p = layout_of(h);
  p.data = (float *)tensor + LINE;
  return p;
}

// unpack writes some columns of one panel, of which the first has index column, into a matrix with these strides.
static void unpack(const gt_packed *p, i64 column, i64 count, float *to, i64 row, i64 column_stride) {
  float scratch[PANEL_DEPTH * PANEL];
  for (i64 first = 0; first < p->depth; first += p->slice) {
    const i64 depth = min64(p->slice, p->depth - first), pairs = pairs_in(depth);
    const float *from = gt_expand(p, first, column - column % PANEL, 1, scratch).data + column % PANEL;
    for (i64 j = 0; j < count; j++) {
      for (i64 k = 0; k < depth; k++) {
        float *weight = to + (first + k) * row + j * column_stride;
        if (expanded(p->format) == INT16) {
          int16_t pair[2];
          memcpy(pair, from + (k < pairs ? k : k - pairs) * PANEL + j, sizeof pair);
          *weight = pair[k >= pairs] * from[pairs * PANEL + j];
        } else {
          *weight = from[k * PANEL + j];
        }
      }
    }
  }
}

void gt_unpack_weights(float *values, const float *tensor, bool transposed) {
  const gt_packed p = packed_in(tensor);
  const i64 row = transposed ? 1 : p.columns, column = transposed ? p.depth : 1;
  for (i64 j = 0; j < p.columns; j += PANEL) unpack(&p, j, min64(PANEL, p.columns - j), values + j * column, row, column);
}

static gt_packed packed_input(gt_call *c, int index, const char *name) {
  const gt_tensor t = gt_input(c, index, name, 1);
  header h = {0};
  if (t.count >= LINE) memcpy(&h, t.data, sizeof h);
  const bool sound = h.format >= 0 && h.format < FORMATS && h.depth > 0 && h.depth <= INT32_MAX && h.columns > 0 &&
                     h.columns <= INT32_MAX && (h.format != BFLOAT16 || h.depth % 2 == 0) && floats_of(h) == t.count;
  return gt_require(c, sound, "%s must be packed weights", name) ? packed_in(t.data) : (gt_packed){0};
}

gt_weights gt_weights_input(gt_call *c, int index, const char *name, bool transposed) {
  if (gt_bool(c, "packed")) {
    const gt_packed p = packed_input(c, index, name);
    return (gt_weights){{.format = p.format, .packed = p.data}, p.depth, p.columns};
  }
  const gt_tensor t = gt_input(c, index, name, 2);
  return (gt_weights){{matrix_of(t, transposed), gt_format_of(c)}, t.shape.dims[transposed], t.shape.dims[!transposed]};
}

typedef struct {
  gt_packed packed;
  const int32_t *ids;
  float *rows;
} lookup;

static void lookup_task(const void *job, i64 index, float *scratch) {
  const lookup *l = job;
  unpack(&l->packed, l->ids[index], 1, l->rows + index * l->packed.depth, 1, 0);
}

// PackedRows looks up rows of a table that was packed transposed, as that of a language model's tokens is for its logits.
OP(PackedRows, .inputs = {"table: float", "ids: int32"}, .outputs = {"rows: float"}) {
  const gt_packed table = packed_input(c, 0, "the table");
  const gt_tensor ids = gt_input(c, 1, "the ids", ANY_RANK);
  gt_shape shape = ids.shape;
  if (!gt_require(c, shape.rank < MAX_RANK, "the ids have too many dimensions")) return;
  shape.dims[shape.rank++] = table.depth;
  for (i64 i = 0; i < ids.count && !c->failed; i++) {  // in the words of the stock op
    const int32_t id = ((const int32_t *)ids.data)[i];
    gt_require(c, id >= 0 && id < table.columns, "indices[%lld] = %d is not in [0, %d)", (long long)i, id, (int)table.columns);
  }
  const gt_tensor rows = gt_output(c, 0, shape, NO_TENSOR);
  if (rows.count > 0) gt_computed(c, gt_pool_run(lookup_task, &(lookup){table, ids.data, rows.data}, ids.count, 0));
}
