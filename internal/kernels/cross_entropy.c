// A dense layer and the softmax cross-entropy of its logits, with their gradients. It takes a slab of rows at a time,
// so the logits of a large vocabulary are never all stored.
#include <math.h>

#include "channels.h"
#include "packed.h"

enum { SLAB_FLOATS = 1 << 20, FEWEST_ROWS = 288, TASK_FLOATS = 4096, TASK_CLASSES = 16 * LINE };

typedef struct {
  i64 rows, classes, task_rows;
  float *logits;  // become their own gradient, if there is a dy
  const int32_t *labels;
  const float *dy;
  float *losses, *dbias;
  int32_t *choices;
} slab;

// largest_of passes over NaN, which then spoils the sum.
INLINE float largest_of(const float *x, i64 count) {
  vec best[LINE_VECTORS];
  UNROLL for (int v = 0; v < LINE_VECTORS; v++) best[v] = splat(-INFINITY);
  i64 i = 0;
  for (; i + LINE <= count; i += LINE) {
    UNROLL for (int v = 0; v < LINE_VECTORS; v++) best[v] = larger(load(x + i + v * LANES), best[v]);
  }
  UNROLL for (int v = 1; v < LINE_VECTORS; v++) best[0] = larger(best[v], best[0]);
  float largest = -INFINITY;
  EACH_LANE(lane) largest = best[0][lane] > largest ? best[0][lane] : largest;
  for (; i < count; i++) largest = x[i] > largest ? x[i] : largest;
  return largest;
}

// exponentiate replaces x by the exponential of x less its largest, and returns their sum. first is where that largest is.
INLINE float exponentiate(float *x, i64 count, float largest, int32_t *first) {
  vec sums[LINE_VECTORS] = {{0}};
  mask found = LANE_NUMBERS * 0 + INT32_MAX;
  for (i64 line = 0; line < count; line += LINE) {
    UNROLL for (int v = 0; v < LINE_VECTORS; v++) {
      const i64 i = line + v * LANES, n = count - i;
      const vec logit = load_n(x + i, n), e = keep(lanes_below(n), exp_of_negative(logit - largest));
      const mask is_first = (logit == largest) & (found == INT32_MAX);
      found = (is_first & (LANE_NUMBERS + (int32_t)i)) | (~is_first & found);
      store_n(x + i, e, n);
      sums[v] += e;
    }
  }
  i64 least = count;
  EACH_LANE(lane) least = min64(least, found[lane]);
  *first = least < count ? (int32_t)least : 0;
  return sum_of_line(sums);
}

static SIMD void rows_task(const void *job, i64 index, float *scratch) {
  const slab s = *(const slab *)job;
  for (i64 row = index * s.task_rows; row < min64(s.rows, (index + 1) * s.task_rows); row++) {
    float *x = s.logits + row * s.classes;
    const float largest = largest_of(x, s.classes), right = x[s.labels[row]] - largest;
    const float sum = exponentiate(x, s.classes, largest, s.choices + row);
    s.losses[row] = (float)(log(sum) - right);
    if (!s.dy) continue;
    const float factor = s.dy[row] / sum;
    x[s.labels[row]] -= sum;
    for (i64 i = 0; i < s.classes; i += LANES) store_n(x + i, load_n(x + i, s.classes - i) * factor, s.classes - i);
  }
}

static SIMD void bias_task(const void *job, i64 index, float *scratch) {
  const slab s = *(const slab *)job;
  const i64 first = index * TASK_CLASSES, count = min64(TASK_CLASSES, s.classes - first);
  memset(scratch, 0, TASK_CLASSES * sizeof(float));
  for (const float *x = s.logits + first, *end = x + s.rows * s.classes; x < end; x += s.classes) {
    for (i64 i = 0; i < count; i += LANES) accumulate(scratch + i, load_n(x + i, count - i));
  }
  for (i64 i = 0; i < count; i++) s.dbias[first + i] += scratch[i];
}

// dx, dw and the slab's dbias may each be NULL. A transposed w has a row for each class.
typedef struct {
  i64 rows, depth;
  const float *x, *bias;
  gt_right w;
  bool transposed;
  float *dx, *dw;
} dense;

static bool slab_gradients(const dense *d, const slab *s, i64 first) {
  const float *x = d->x + first * d->depth;
  const gt_format format = d->w.format;
  const gt_matrix dlogits = {s->logits, s->classes, 1};
  const gt_right back = {transposed(d->w.matrix), format};
  if (s->dbias && !gt_pool_run(bias_task, s, ceil_div(s->classes, TASK_CLASSES), TASK_CLASSES)) return false;
  if (d->dx && !gt_matmul(s->rows, d->depth, s->classes, dlogits, back, d->dx + first * d->depth, false, NO_EPILOGUE)) return false;
  if (!d->dw) return true;
  if (!d->transposed) {
    return gt_matmul(d->depth, s->classes, s->rows, (gt_matrix){x, 1, d->depth}, (gt_right){dlogits, format}, d->dw, first > 0,
                     NO_EPILOGUE);
  }
  return gt_matmul(s->classes, d->depth, s->rows, transposed(dlogits), (gt_right){{x, d->depth, 1}, format}, d->dw, first > 0,
                   NO_EPILOGUE);
}

static bool in_slabs(const dense *d, slab s) {
  const i64 most = ceil_div(d->rows, ceil_div(d->rows, max64(FEWEST_ROWS, SLAB_FLOATS / s.classes)));
  s.task_rows = ceil_div(TASK_FLOATS, s.classes);
  if (!(s.logits = gt_pool_shared(GT_SHARED_KERNEL, most * s.classes))) return false;
  for (i64 first = 0; first < d->rows; first += most) {
    s.rows = min64(most, d->rows - first);
    const gt_matrix x = {d->x + first * d->depth, d->depth, 1};
    if (!gt_matmul(s.rows, s.classes, d->depth, x, d->w, s.logits, false, (gt_epilogue){d->bias, NO_ACTIVATION}) ||
        !gt_pool_run(rows_task, &s, ceil_div(s.rows, s.task_rows), 0) || (s.dy && !slab_gradients(d, &s, first))) {
      return false;
    }
    s.labels += s.rows;
    s.losses += s.rows;
    s.choices += s.rows;
    if (s.dy) s.dy += s.rows;
  }
  return true;
}

// gradient_output is empty unless the attribute asks for it.
static float *gradient_output(gt_call *c, int index, const char *attr, gt_shape shape, bool zeroed) {
  gt_require(c, !gt_bool(c, attr) || gt_int(c, "gradients") > 0, "%s needs the gradient of the losses", attr);
  gt_tensor t = gt_output(c, index, gt_bool(c, attr) ? shape : vector_of(0), NO_TENSOR);
  if (zeroed) clear(t);
  return t.count > 0 ? t.data : NULL;
}

// choices are the classes with the largest logits. dy is the gradient that will arrive at the losses.
OP(DenseCrossEntropy, .inputs = {"x: float", "weights: float", "labels: int32", "dy: gradients * float", "bias: biases * float"},
   .outputs = {"losses: float", "choices: int32", "dx: float", "dweights: float", "dbias: float"},
   .attrs = {"transpose_b: bool", "gradients: int >= 0", "biases: int >= 0", "of_input: bool = false",
             "of_weights: bool = false", "of_bias: bool = false", INTEGERS, PACKED}) {
  const gt_tensor x = gt_input(c, 0, "the input", 2);
  const gt_weights w = gt_weights_input(c, 1, "the weights", gt_bool(c, "transpose_b"));
  dense d = {x.shape.dims[0], x.shape.dims[1], x.data, .w = w.right, .transposed = gt_bool(c, "transpose_b")};
  slab s = {.classes = w.columns};
  gt_require(c, !w.right.packed || !(gt_bool(c, "of_input") || gt_bool(c, "of_weights")), "packed weights give no gradients");
  const gt_shape rows = vector_of(d.rows);
  const i64 gradients = gt_int(c, "gradients");
  gt_require(c, gradients <= 1, "there may be only one gradient");
  gt_require(c, w.depth > 0 && s.classes > 0 && s.classes < INT32_MAX - LINE && w.depth == d.depth,
             "the weights must be for %lld inputs, and for at least one class", (long long)d.depth);
  s.labels = gt_input_shaped(c, 2, "the labels", rows).data;
  if (gradients) s.dy = gt_input_shaped(c, 3, "the gradient", rows).data;
  d.bias = gt_last_input(c, 3 + (gradients > 0), "bias", vector_of(s.classes)).data;
  for (i64 i = 0; i < d.rows && !c->failed; i++) {  // in the words of the stock op
    gt_require(c, s.labels[i] >= 0 && s.labels[i] < s.classes,
               "Received a label value of %d which is outside the valid range of [0, %lld).", s.labels[i], (long long)s.classes);
  }
  s.losses = gt_output(c, 0, rows, NO_TENSOR).data;
  s.choices = gt_output(c, 1, rows, NO_TENSOR).data;
  d.dx = gradient_output(c, 2, "of_input", x.shape, false);
  d.dw = gradient_output(c, 3, "of_weights", (gt_shape){2, {d.transposed ? w.columns : w.depth, d.transposed ? w.depth : w.columns}},
                         d.rows == 0);
  s.dbias = gradient_output(c, 4, "of_bias", vector_of(s.classes), true);
  if (!c->failed && d.rows > 0) gt_computed(c, in_slabs(&d, s));
}
