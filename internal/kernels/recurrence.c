#include "recurrence.h"

#include "op.h"
#include "panel.h"

enum {
  TASK_WORK = 1 << 17,  // multiply-adds that are worth handing to another thread
  FEWEST_ROWS = 2 * PANEL_ROWS,
  MOST_ROWS = 96,
  PACK_UNITS = 4 * PANEL,
};

typedef struct {
  i64 batch, length, units, gates, parts;
  bool reverse;
  const float *kernel;
  const unsigned char *present;  // or NULL
  gt_place all;                  // the start of each array. Without dy, the pass is forward.
  float *dproducts;              // the gradients of the products, if they differ from dx

  // A position multiplies factors, whose rows have depth numbers, into so many groups of units.
  i64 depth, groups, factors_apart, row_parts, unit_parts;
  float *panels, *factors;
  i64 position;  // -1 for the product that ends the backward pass
} recurrence;

static float *panel_at(const recurrence *r, i64 group, i64 unit) {
  return r->panels + (group * round_up(r->units, PANEL) + unit) * r->depth;
}

static void pack_task(const void *job, i64 index, float *scratch) {
  const recurrence *r = job;
  const i64 group = index % r->groups, unit = index / r->groups * PACK_UNITS, width = r->gates * r->units;
  const gt_matrix kernel = r->all.dy ? (gt_matrix){r->kernel, 1, width} : (gt_matrix){r->kernel, width, 1};
  gt_panel_pack(panel_at(r, group, unit), submatrix(kernel, 0, group * r->units + unit), r->depth, min64(PACK_UNITS, r->units - unit));
}

static gt_place place_of(const recurrence *r, i64 row, range units) {
  const i64 at = row * r->length + max64(r->position, 0), in_y = (at + row * r->parts) * r->units + units.begin;
  const i64 in_gates = at * r->gates * r->units + units.begin;
  gt_place p = r->all;
  p.count = units.end - units.begin;
  p.units = r->units;
  p.activated += in_gates;
  p.before += at * r->units + units.begin;
  p.kept += at * r->units + units.begin;
  p.next += row * r->factors_apart + units.begin;
  p.output += row * r->units + units.begin;
  p.memory += row * r->units + units.begin;
  if (p.bias) p.bias += units.begin;
  if (p.dy) {
    p.dy += in_y, p.dx += in_gates;
  } else {
    p.y += in_y, p.x += in_gates;
  }
  return p;
}

// multiply fetches meanwhile what the cells will need, whose rows lie too far apart for the processor to guess.
static void multiply(const recurrence *r, range rows, const gt_place *first, i64 unit, float *sums, i64 sums_row) {
  const i64 count = rows.end - rows.begin, arrays = r->gates + 3, row = r->length * r->units;
  const i64 blocks = ceil_div(r->depth, PANEL_DEPTH) * r->groups * ceil_div(first->count, PANEL) * (count / PANEL_ROWS);
  const float *others[] = {first->dy ? first->dy : first->y, first->kept, first->before};
  const i64 step = LANES == PANEL ? WIDE_PANELS * PANEL : PANEL;
  gt_lookahead ahead = {0};
  for (i64 k = 0, array = 0; k < r->depth; k += PANEL_DEPTH) {
    const gt_matrix a = {r->factors + rows.begin * r->factors_apart + k, r->factors_apart, 1};
    for (i64 group = 0; group < r->groups; group++) {
      for (i64 j = 0; j < first->count; j += step) {
        if (ahead.count == 0) ahead.lines_per_block = 0;
        if (ahead.count == 0 && array < arrays && blocks >= 2 * arrays) {
          const i64 other = array - r->gates, apart = other < 0 ? row * r->gates : other == 0 ? row + r->parts * r->units : row;
          const float *data = other < 0 ? (first->dy ? first->activated : first->x) + array * r->units : others[other];
          look_at_rows(&ahead, data, count, first->count, apart, blocks / (arrays + 1));
          array++;
        }
        gt_panel_multiply(count, min64(step, round_up(first->count - j, PANEL)), min64(PANEL_DEPTH, r->depth - k), a,
                          packed_panels(panel_at(r, group, unit + j) + k * PANEL, r->depth),
                          sums + group * first->sums_apart + j, sums_row, k > 0, &ahead);
      }
    }
  }
}

// pass_over leaves the state as it is. Backwards, the gradient of the output waits there for an earlier position.
static void pass_over(const recurrence *r, const gt_place *p) {
  const size_t bytes = p->count * sizeof(float);
  if (!p->dy) {
    memset(p->y, 0, bytes), memset(p->before, 0, bytes), memset(p->kept, 0, bytes), memcpy(p->next, p->output, bytes);
    for (i64 gate = 0; gate < r->gates; gate++) memset(p->activated + gate * r->units, 0, bytes);
    return;
  }
  for (i64 j = 0; j < p->count; j++) p->output[j] += p->sums[j];
  for (i64 gate = 0; gate < r->gates && r->position >= 0; gate++) {
    memset(p->dx + gate * r->units, 0, bytes), memset(p->next + gate * r->units, 0, bytes);
  }
}

static i64 widest_span(const recurrence *r) { return PANEL * ceil_div(ceil_div(r->units, PANEL), r->unit_parts); }

static void position_task(const void *job, i64 index, float *sums) {
  const recurrence *r = job;
  const range rows = range_of(r->batch, 1, r->row_parts, index % r->row_parts);
  const range units = range_of(r->units, PANEL, r->unit_parts, index / r->row_parts);
  const i64 span = widest_span(r), sums_row = r->groups * span + LINE;
  gt_cell *lstm = r->all.dy ? gt_lstm_gradient : gt_lstm, *gru = r->all.dy ? gt_gru_gradient : gt_gru;
  gt_place p = place_of(r, rows.begin, units);
  p.sums_apart = span;
  multiply(r, rows, &p, units.begin, sums, sums_row);
  for (i64 row = rows.begin; row < rows.end; row++, sums += sums_row) {
    const i64 at = row * r->length + r->position;
    p = place_of(r, row, units);
    p.sums = sums, p.sums_apart = span;
    if (r->position < 0 || (r->present && !r->present[at])) {
      pass_over(r, &p);
    } else {
      (r->gates == LSTM_GATES ? lstm : gru)(&p);
    }
    for (i64 gate = 0; r->dproducts && r->position >= 0 && gate < r->gates; gate++) {
      memcpy(r->dproducts + (at * r->gates + gate) * r->units + units.begin, p.next + gate * r->units, p.count * sizeof(float));
    }
  }
}

// prepare cuts the work, and lays out the work space, with a state of zeros.
static bool prepare(recurrence *r) {
  const bool backward = r->all.dy;
  const i64 width = r->gates * r->units, panels = ceil_div(r->units, PANEL), tasks = max64(1, r->batch * r->units * width / TASK_WORK);
  r->depth = backward ? width : r->units;
  r->groups = backward ? 1 : r->gates;
  r->factors_apart = round_up(r->depth, LINE) | LINE;  // an odd number of lines, so that rows do not compete for cache sets
  r->unit_parts = gt_pool_split(1, min64(panels, tasks));
  r->row_parts = gt_pool_split(r->unit_parts, max64(1, min64(r->batch / FEWEST_ROWS, tasks / r->unit_parts)));
  r->row_parts = max64(r->row_parts, ceil_div(r->batch, MOST_ROWS));

  const i64 packed = r->groups * panels * PANEL * r->depth, factors = r->batch * r->factors_apart;
  const i64 state = round_up(r->batch * r->units, LINE), dproducts = backward && r->gates == GRU_GATES ? r->batch * r->length * width : 0;
  if (!(r->panels = gt_pool_shared(GT_SHARED_KERNEL, packed + 2 * (factors + state) + dproducts))) return false;
  r->factors = memset(r->panels + packed, 0, 2 * (factors + state) * sizeof(float));
  r->all.next = r->factors + factors;
  r->all.output = r->all.next + factors;
  r->all.memory = r->all.output + state;
  r->dproducts = dproducts > 0 ? r->all.memory + state : NULL;
  return gt_pool_run(pack_task, r, r->groups * ceil_div(r->units, PACK_UNITS), 0);
}

static bool run_position(recurrence *r, i64 position) {
  r->position = position;
  const i64 scratch = ceil_div(r->batch, r->row_parts) * (r->groups * widest_span(r) + LINE);
  const bool ran = gt_pool_run(position_task, r, r->row_parts * r->unit_parts, scratch);
  float *written = r->all.next;
  r->all.next = r->factors;
  r->factors = written;
  return ran;
}

// run takes the state from the rows of first, which lie first_apart, and leaves it in those of last.
static bool run(recurrence *r, const float *first, i64 first_apart, float *last, i64 last_apart) {
  if (!prepare(r)) return false;
  const bool backward = r->all.dy;
  const size_t bytes = r->units * sizeof(float);
  float *parts[] = {r->all.output, r->all.memory};
  for (i64 row = 0; row < r->batch; row++, first += first_apart) {
    for (i64 i = 0; i < r->parts; i++) memcpy(parts[i] + row * r->units, first + i * r->units, bytes);
    if (!backward) memcpy(r->factors + row * r->factors_apart, first, bytes);
  }
  for (i64 i = 0; i < r->length; i++) {
    if (!run_position(r, r->reverse == backward ? i : r->length - 1 - i)) return false;
  }
  if (backward && r->length > 0 && !run_position(r, -1)) return false;
  for (i64 row = 0; row < r->batch; row++, last += last_apart) {
    for (i64 i = 0; i < r->parts; i++) memcpy(last + i * r->units, parts[i] + row * r->units, bytes);
  }
  return true;
}

#define ATTRS "lstm: bool", "reverse: bool", "masks: int >= 0"

// recurrence_of reads the gates, the kernel and the mask, which is input number mask.
static recurrence recurrence_of(gt_call *c, gt_tensor gates, gt_tensor kernel, int mask) {
  const bool lstm = gt_bool(c, "lstm");
  recurrence r = {gates.shape.dims[0], gates.shape.dims[1], kernel.shape.dims[0], lstm ? LSTM_GATES : GRU_GATES, lstm ? 2 : 1,
                  gt_bool(c, "reverse"), kernel.data};
  gt_require_shape(c, "the recurrent kernel", kernel.shape, (gt_shape){2, {r.units, r.gates * r.units}});
  gt_require_shape(c, "the gates", gates.shape, (gt_shape){3, {r.batch, r.length, r.gates * r.units}});
  r.present = gt_last_input(c, mask, "mask", (gt_shape){2, {r.batch, r.length}}).data;
  return r;
}

// x is what the inputs add to the gates. y holds the outputs, and then the last state. The rest is for the gradient.
OP(Recurrence, .inputs = {"x: float", "state: float", "kernel: float", "bias: biases * float", "mask: masks * bool"},
   .outputs = {"y: float", "activated: float", "before: float", "kept: float"}, .attrs = {ATTRS, "biases: int >= 0"}) {
  const bool biased = !gt_bool(c, "lstm");
  gt_require(c, gt_int(c, "biases") == biased, "a GRU has one recurrent bias, and an LSTM none");
  gt_tensor x = gt_input(c, 0, "the gates", 3);
  recurrence r = recurrence_of(c, x, gt_input(c, 2, "the recurrent kernel", 2), 3 + biased);
  const float *state = gt_input_shaped(c, 1, "the state", (gt_shape){3, {r.batch, r.parts, r.units}}).data;
  if (biased) r.all.bias = gt_input_shaped(c, 3, "the recurrent bias", vector_of(r.units)).data;
  gt_tensor y = gt_output(c, 0, (gt_shape){3, {r.batch, r.length + r.parts, r.units}}, NO_TENSOR);
  r.all.x = x.data;
  r.all.y = y.data;
  r.all.activated = gt_output(c, 1, x.shape, x).data;
  r.all.before = gt_output(c, 2, (gt_shape){3, {r.batch, r.length, r.units}}, NO_TENSOR).data;
  r.all.kept = gt_output(c, 3, (gt_shape){3, {r.batch, r.length, r.units}}, NO_TENSOR).data;
  if (c->failed || y.count == 0) return;
  gt_computed(c, run(&r, state, r.parts * r.units, r.all.y + r.length * r.units, (r.length + r.parts) * r.units));
}

OP(RecurrenceGrad, .inputs = {"dy: float", "activated: float", "before: float", "kept: float", "kernel: float", "mask: masks * bool"},
   .outputs = {"dx: float", "dstate: float", "dkernel: float", "dbias: float"}, .attrs = {ATTRS}) {
  gt_tensor activated = gt_input(c, 1, "the gates", 3), kernel = gt_input(c, 4, "the recurrent kernel", 2);
  recurrence r = recurrence_of(c, activated, kernel, 5);
  r.all.dy = gt_input_shaped(c, 0, "the gradient", (gt_shape){3, {r.batch, r.length + r.parts, r.units}}).data;
  r.all.activated = activated.data;
  r.all.before = gt_input_shaped(c, 2, "the outputs before", (gt_shape){3, {r.batch, r.length, r.units}}).data;
  r.all.kept = gt_input_shaped(c, 3, "the kept values", (gt_shape){3, {r.batch, r.length, r.units}}).data;
  r.all.dx = gt_output(c, 0, activated.shape, activated).data;
  gt_tensor dstate = gt_output(c, 1, (gt_shape){3, {r.batch, r.parts, r.units}}, NO_TENSOR);
  gt_tensor dkernel = gt_output(c, 2, kernel.shape, NO_TENSOR), dbias = gt_output(c, 3, vector_of(r.units), NO_TENSOR);
  clear(dbias);
  if (activated.count == 0) clear(dkernel);
  if (c->failed || dstate.count == 0) return;
  const bool ran = run(&r, r.all.dy + r.length * r.units, (r.length + r.parts) * r.units, dstate.data, r.parts * r.units);
  if (!gt_computed(c, ran) || r.length == 0) return;
  const i64 width = r.gates * r.units;
  const gt_matrix before = {r.all.before, 1, r.units}, dproducts = {r.dproducts ? r.dproducts : r.all.dx, width, 1};
  gt_computed(c, gt_matmul(r.units, width, r.batch * r.length, before, (gt_right){dproducts}, dkernel.data, false, NO_EPILOGUE) &&
                     (r.gates == LSTM_GATES || gt_sum_parts(dbias.data, r.all.memory, r.batch, r.units)));
}
