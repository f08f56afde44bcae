// Attention and its gradient, a block of queries at a time, so that the scores are never stored.
//
// The queries of all heads that share keys are the rows of one matrix. A block's scores have a row for each key and a
// lane for each query, so the softmax needs no sum across lanes. Hidden keys are left out, and cost nothing.
#include "dropout.h"
#include "panel.h"

enum { BLOCK = 2 * PANEL, PART_ROWS = 4 * BLOCK, ENOUGH_TASKS = 64, AHEAD_FLOATS = 1 << 16 };

// As in package nn, this is added to the score of a hidden key. It matters only to a query that sees none.
static const float hidden_score = -1e9f;

typedef struct {
  i64 batch, queries, keys, groups, shared, size;  // each group serves shared heads
  i64 rows, room, parts;                           // room is size in whole panels; parts cut a group's rows
  const float *q, *k, *v, *dy;
  const bool *visible;
  bool causal;
  i64 start;
  float scale;
  gt_dropout dropout;
  float *out, *dk, *dv;  // out is the result, or the queries' gradient. Each part has its own dk and dv.
} attention;

// A task's own memory: its group's keys that count, and one block of rows.
typedef struct {
  i64 example, group, keys;
  bool blind;  // some query sees no key, so all keys count
  int32_t *positions;
  float *k, *v, *dk, *dv, *weights, *dweights, *q, *dy, *panels, *product;

  i64 rows, seen;  // the block's rows, and the keys that any of them may see
  i64 at[BLOCK];
  int32_t last_seen[BLOCK];
  uint32_t draws[BLOCK];
  gt_lookahead ahead;
} workspace;

static i64 lay_out(const attention *a, workspace *w, float *scratch) {
  const i64 matrix = a->keys * a->room, scores = a->keys * BLOCK, block = BLOCK * a->room, back = a->dy != NULL;
  float *positions;
  float **places[] = {&w->k, &w->v, &w->dk, &w->dv, &w->weights, &w->dweights, &w->q, &w->dy, &w->panels, &w->product, &positions};
  const i64 sizes[] = {matrix, matrix, back * matrix, back * matrix, scores, back * scores, block, block, block, block, a->keys};
  i64 used = 0;
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; used += sizes[i++]) *places[i] = scratch ? scratch + used : NULL;
  w->positions = (int32_t *)positions;
  return used;
}

// copy_in pads a row with zeros, up to room.
INLINE void copy_in(const attention *a, float *to, const float *from, float factor) {
  for (i64 i = 0; i < a->room; i += LANES) store(to + i, load_n(from + i, a->size - i) * factor);
}

INLINE void copy_out(const attention *a, float *to, const float *from, float factor) {
  for (i64 i = 0; i < a->size; i += LANES) store_n(to + i, load(from + i) * factor, a->size - i);
}

static inline i64 key_at(const attention *a, const workspace *w, i64 position) {
  return ((w->example * a->keys + position) * a->groups + w->group) * a->size;
}

static inline bool is_visible(const attention *a, const workspace *w, i64 position) {
  return !a->visible || a->visible[w->example * a->keys + position];
}

static inline i64 last_seen_by(const attention *a, i64 row) {
  return a->causal ? clamp64(a->start + row / a->shared, -1, a->keys - 1) : a->keys - 1;
}

static SIMD void gather_keys(const attention *a, workspace *w, range rows) {
  w->blind = true;
  for (i64 p = 0; w->blind && p <= last_seen_by(a, rows.begin); p++) w->blind = !is_visible(a, w, p);
  w->keys = 0;
  for (i64 p = 0, last = w->blind ? a->keys - 1 : last_seen_by(a, rows.end - 1); p <= last; p++) {
    if (!w->blind && !is_visible(a, w, p)) continue;
    copy_in(a, w->k + w->keys * a->room, a->k + key_at(a, w, p), 1);
    copy_in(a, w->v + w->keys * a->room, a->v + key_at(a, w, p), 1);
    w->positions[w->keys++] = (int32_t)p;
  }
}

static SIMD void gather_block(const attention *a, workspace *w, i64 first, i64 end) {
  const i64 heads = a->groups * a->shared;
  w->rows = min64(BLOCK, end - first);
  for (i64 r = 0, query = first / a->shared, nth = first % a->shared; r < BLOCK; r++) {
    const i64 head = w->group * a->shared + nth;
    w->at[r] = ((w->example * a->queries + query) * heads + head) * a->size;
    w->last_seen[r] = (int32_t)(a->causal ? clamp64(a->start + query, -1, a->keys) : a->keys);
    w->draws[r] = a->dropout.keys ? a->dropout.keys[(w->example * heads + head) * a->queries + query] : 0;
    if (r + 1 < w->rows && ++nth == a->shared) nth = 0, query++;  // spare lanes repeat the last row
  }
  for (i64 r = 0; r < w->rows; r++) {
    copy_in(a, w->q + r * a->room, a->q + w->at[r], a->scale);
    if (a->dy) copy_in(a, w->dy + r * a->room, a->dy + w->at[r], 1);
  }
  while (w->seen < w->keys && (w->blind || w->positions[w->seen] <= w->last_seen[BLOCK - 1])) w->seen++;
}

// keys_by_rows sets out to the dot products of each of the keys, or values, with each of a block's rows.
static void keys_by_rows(const attention *a, workspace *w, const float *keys, const float *rows, float *out) {
  gt_panel_pack(w->panels, (gt_matrix){rows, 1, a->room}, a->size, w->rows);
  gt_panel_multiply(w->seen, round_up(w->rows, PANEL), a->size, (gt_matrix){keys, a->room, 1}, packed_panels(w->panels, a->size),
                    out, BLOCK, false, &w->ahead);
}

// mix_keys sets each row of the product to its weighted sum of the keys, or values.
static void mix_keys(const attention *a, workspace *w, const float *weights, const float *keys) {
  gt_panel_multiply(w->rows, a->room, w->seen, (gt_matrix){weights, 1, BLOCK}, panels_of(keys, a->room), w->product, a->room, false,
                    &w->ahead);
}

// mix_rows adds its weighted sum of a block's rows to each key's total.
static void mix_rows(const attention *a, workspace *w, const float *weights, const float *rows, float *totals) {
  gt_panel_multiply(w->seen, a->room, w->rows, (gt_matrix){weights, BLOCK, 1}, panels_of(rows, a->room), totals, a->room, true,
                    &w->ahead);
}

#define EACH_VECTOR UNROLL for (int v = 0; v < LINE_VECTORS; v++)

INLINE bits load_bits(const void *from) {
  bits b;
  memcpy(&b, from, sizeof b);
  return b;
}

// hide lowers the hidden scores of the panel that starts at lane, and finds each lane's largest.
INLINE void hide(const attention *a, const workspace *w, i64 lane, vec largest[LINE_VECTORS]) {
  EACH_VECTOR largest[v] = splat(-__builtin_inff());
  float *scores = w->weights + lane;
  for (i64 key = 0; key < w->seen; key++, scores += BLOCK) {
    const int32_t position = w->positions[key];
    if (w->blind || position > w->last_seen[lane]) {
      const float masked = is_visible(a, w, position) ? 0 : hidden_score;
      EACH_VECTOR {
        const mask later = (mask)load_bits(w->last_seen + lane + v * LANES) < position;
        store(scores + v * LANES, load(scores + v * LANES) + keep(later, splat(hidden_score)) + masked);
      }
    }
    EACH_VECTOR largest[v] = larger(load(scores + v * LANES), largest[v]);
  }
}

// weigh turns a panel of scores into weights that are not yet divided by their totals.
INLINE void weigh(const attention *a, const workspace *w, i64 lane, bool drops, float *totals) {
  const gt_dropout dropout = a->dropout;
  vec largest[LINE_VECTORS], sums[LINE_VECTORS] = {{0}};
  hide(a, w, lane, largest);
  float *weights = w->weights + lane;
  for (i64 key = 0, seen = w->seen; key < seen; key++, weights += BLOCK) {
    EACH_VECTOR {
      vec e = exp_of_negative(load(weights + v * LANES) - largest[v]);
      sums[v] += e;
      if (drops) e = keep(is_kept(&dropout, load_bits(w->draws + lane + v * LANES), same_bits(w->positions[key])), e);
      store(weights + v * LANES, e);
    }
  }
  EACH_VECTOR store(totals + lane + v * LANES, sums[v]);
}

// weigh_back turns a panel of scores into the weights after dropout, and their gradient into the scores'.
INLINE void weigh_back(const attention *a, const workspace *w, i64 lane, bool drops) {
  const gt_dropout dropout = a->dropout;
  vec largest[LINE_VECTORS], sums[LINE_VECTORS] = {{0}}, means[LINE_VECTORS] = {{0}};
  hide(a, w, lane, largest);
  float *const weights = w->weights + lane, *const dweights = w->dweights + lane;
  const i64 seen = w->seen;
  for (i64 key = 0; key < seen; key++) {
    EACH_VECTOR {
      const i64 i = key * BLOCK + v * LANES;
      vec e = exp_of_negative(load(weights + i) - largest[v]), d = load(dweights + i);
      sums[v] += e;
      if (drops) {  // the sign remembers the draw
        const mask kept = is_kept(&dropout, load_bits(w->draws + lane + v * LANES), same_bits(w->positions[key]));
        store(dweights + i, d = keep(kept, d * dropout.factor));
        store(weights + i, choose(kept, e, -e));
      } else {
        store(weights + i, e);
      }
      means[v] = mul_add(e, d, means[v]);
    }
  }
  vec inverse[LINE_VECTORS];
  EACH_VECTOR {
    inverse[v] = 1 / sums[v];
    means[v] /= sums[v];
  }
  for (i64 key = 0; key < seen; key++) {
    EACH_VECTOR {
      const i64 i = key * BLOCK + v * LANES;
      vec weight = load(weights + i) * inverse[v];
      store(dweights + i, (load(dweights + i) - means[v]) * (drops ? magnitude(weight) : weight));
      store(weights + i, drops ? keep(~(weight < 0), weight * dropout.factor) : weight);
    }
  }
}

// look_at_group fetches the inputs of a short sequence's group. A head's rows lie too far apart for the processor to guess.
static void look_at_group(const attention *a, workspace *w, i64 index) {
  const i64 example = index / a->groups, group = index % a->groups, width = a->shared * a->size;
  if (a->parts > 1 || example == a->batch || (a->rows + a->keys) * a->size > AHEAD_FLOATS) return;
  const i64 key = (example * a->keys * a->groups + group) * a->size, query = (example * a->queries * a->groups + group) * width;
  const i64 blocks = max64(1, ceil_div(a->rows, BLOCK) * (a->keys / PANEL_ROWS) * (a->dy ? 3 : 1));
  if (a->dy) look_at_rows(&w->ahead, a->dy + query, a->queries, width, a->groups * width, blocks);
  look_at_rows(&w->ahead, a->q + query, a->queries, width, a->groups * width, blocks);
  look_at_rows(&w->ahead, a->v + key, a->keys, a->size, a->groups * a->size, blocks);
  look_at_rows(&w->ahead, a->k + key, a->keys, a->size, a->groups * a->size, blocks);
}

static range begin_task(const attention *a, workspace *w, i64 index, float *scratch) {
  const range rows = range_of(a->rows, BLOCK, a->parts, index % a->parts);
  lay_out(a, w, scratch);
  w->example = index / a->parts / a->groups;
  w->group = index / a->parts % a->groups;
  w->seen = 0;
  w->ahead = (gt_lookahead){0};
  look_at_group(a, w, index + 1);
  gather_keys(a, w, rows);
  return rows;
}

static SIMD void forward_task(const void *job, i64 index, float *scratch) {
  const attention *a = job;
  workspace w;
  const range rows = begin_task(a, &w, index, scratch);
  for (i64 first = rows.begin; first < rows.end; first += BLOCK) {
    float totals[BLOCK];
    gather_block(a, &w, first, rows.end);
    keys_by_rows(a, &w, w.k, w.q, w.weights);
    for (i64 lane = 0; lane < w.rows; lane += PANEL) {
      a->dropout.keys ? weigh(a, &w, lane, true, totals) : weigh(a, &w, lane, false, totals);
    }
    mix_keys(a, &w, w.weights, w.v);
    for (i64 r = 0; r < w.rows; r++) copy_out(a, a->out + w.at[r], w.product + r * a->room, a->dropout.factor / totals[r]);
  }
}

static inline i64 key_floats(const attention *a) { return a->batch * a->keys * a->groups * a->size; }

static SIMD void backward_task(const void *job, i64 index, float *scratch) {
  const attention *a = job;
  workspace w;
  const range rows = begin_task(a, &w, index, scratch);
  memset(w.dk, 0, w.keys * a->room * sizeof(float));
  memset(w.dv, 0, w.keys * a->room * sizeof(float));
  for (i64 first = rows.begin; first < rows.end; first += BLOCK) {
    gather_block(a, &w, first, rows.end);
    keys_by_rows(a, &w, w.k, w.q, w.weights);
    keys_by_rows(a, &w, w.v, w.dy, w.dweights);
    for (i64 lane = 0; lane < w.rows; lane += PANEL) {
      a->dropout.keys ? weigh_back(a, &w, lane, true) : weigh_back(a, &w, lane, false);
    }
    mix_rows(a, &w, w.weights, w.dy, w.dv);
    mix_rows(a, &w, w.dweights, w.q, w.dk);
    mix_keys(a, &w, w.dweights, w.k);
    for (i64 r = 0; r < w.rows; r++) copy_out(a, a->out + w.at[r], w.product + r * a->room, a->scale);
  }
  for (i64 position = 0, key = 0; position < a->keys; position++) {
    const i64 at = index % a->parts * key_floats(a) + key_at(a, &w, position);
    if (key < w.keys && w.positions[key] == position) {
      copy_out(a, a->dk + at, w.dk + key * a->room, 1);
      copy_out(a, a->dv + at, w.dv + key++ * a->room, 1);
    } else {
      memset(a->dk + at, 0, a->size * sizeof(float));
      memset(a->dv + at, 0, a->size * sizeof(float));
    }
  }
}

static bool run(const attention *a, gt_task *task) {
  return gt_pool_run(task, a, a->batch * a->groups * a->parts, lay_out(a, &(workspace){0}, NULL));
}

// backward cuts the rows of a few long sequences into parts, by shape alone, since their sums are added up.
static bool backward(attention a) {
  float *dk = a.dk, *dv = a.dv;
  a.parts = part_count(a.rows, PART_ROWS, ENOUGH_TASKS / (a.batch * a.groups));
  if (a.parts == 1) return run(&a, backward_task);
  if (!(a.dk = gt_pool_shared(GT_SHARED_KERNEL, 2 * a.parts * key_floats(&a)))) return false;
  a.dv = a.dk + a.parts * key_floats(&a);
  return run(&a, backward_task) && gt_sum_parts(dk, a.dk, a.parts, key_floats(&a)) &&
         gt_sum_parts(dv, a.dv, a.parts, key_floats(&a));
}

// With a start, attention is causal.
#define INPUTS "q: float", "k: float", "v: float", "start: starts * int32", "mask: masks * bool", "keys: draws * int32"
#define ATTRS "scale: float", "starts: int >= 0", "masks: int >= 0", "draws: int >= 0", DROPOUT

// attention_of reads the inputs from index next on.
static attention attention_of(gt_call *c, int next, gt_tensor *q, gt_tensor *k) {
  *q = gt_input(c, next++, "the queries", 4);
  *k = gt_input(c, next++, "the keys", 4);
  const i64 *dims = q->shape.dims, keys = k->shape.dims[1], groups = k->shape.dims[2];
  gt_require_shape(c, "the keys", k->shape, (gt_shape){4, {dims[0], keys, groups, dims[3]}});
  gt_require(c, groups > 0 && dims[2] % groups == 0, "%lld groups do not divide %lld heads", (long long)groups, (long long)dims[2]);
  gt_require(c, keys < INT32_MAX, "there are too many keys");
  gt_require(c, (gt_int(c, "starts") | gt_int(c, "masks") | gt_int(c, "draws")) <= 1, "an optional input is given twice");
  if (c->failed) return (attention){0};
  attention a = {dims[0], dims[1], keys, groups, dims[2] / groups, dims[3], .q = q->data, .k = k->data};
  a.rows = a.queries * a.shared;
  a.room = round_up(a.size, PANEL);
  a.scale = gt_float(c, "scale");
  a.v = gt_input_shaped(c, next++, "the values", k->shape).data;
  if ((a.causal = gt_int(c, "starts"))) {
    const int32_t *start = gt_input(c, next++, "the start", 0).data;
    a.start = start ? *start : 0;
  }
  if (gt_int(c, "masks")) a.visible = gt_input_shaped(c, next++, "the mask", (gt_shape){2, {a.batch, keys}}).data;
  a.dropout.factor = 1;
  if (gt_int(c, "draws")) {
    a.dropout = dropout_of(c, gt_input_shaped(c, next, "dropout's keys", (gt_shape){3, {a.batch, dims[2], a.queries}}));
  }
  return a;
}

OP(Attention, .inputs = {INPUTS}, .outputs = {"y: float"}, .attrs = {ATTRS}) {
  gt_tensor q, k;
  attention a = attention_of(c, 0, &q, &k);
  gt_tensor y = gt_output(c, 0, q.shape, q);
  if (y.count == 0 || k.count == 0) {
    clear(y);
    return;
  }
  a.out = y.data;
  a.parts = gt_pool_split(a.batch * a.groups, ceil_div(a.rows, BLOCK));
  gt_computed(c, run(&a, forward_task));
}

OP(AttentionGrad, .inputs = {"dy: float", INPUTS}, .outputs = {"dq: float", "dk: float", "dv: float"}, .attrs = {ATTRS}) {
  gt_tensor q, k;
  attention a = attention_of(c, 1, &q, &k);
  gt_tensor dy = gt_input_shaped(c, 0, "the gradient", q.shape), dq = gt_output(c, 0, q.shape, dy);
  // A task has copied its keys and values before it writes their gradients, and parts write only at the very end.
  gt_tensor dk = gt_output(c, 1, k.shape, k), dv = gt_output(c, 2, k.shape, (gt_tensor){.input = 3});
  if (c->failed || q.count == 0 || k.count == 0) {
    clear(dq);
    clear(dk);
    clear(dv);
    return;
  }
  a.dy = dy.data;
  a.out = dq.data;
  a.dk = dk.data;
  a.dv = dv.data;
  gt_computed(c, backward(a));
}
