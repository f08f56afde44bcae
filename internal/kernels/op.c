#include "op.h"

#include <stdarg.h>
#include <stdio.h>

#include "thread.h"

// TensorFlow aborts on a shape whose size overflows, so a larger output is refused before it is asked for.
static const double max_elements = 1e15;

void gt_run_kernel(const char *name, void (*kernel)(gt_call *), const gt_attr *attrs, TF_OpKernelContext *context) {
  gt_call c = {context, gt_tf.TF_NewStatus(), attrs, gt_tf.TF_NumInputs(context)};
  if (gt_computed(&c, gt_pool_enter(name, gt_int(&c, "threads")))) {
    kernel(&c);
    gt_pool_leave();
  }
  if (c.failed) gt_tf.TF_OpKernelContext_Failure(context, c.status);
  gt_tf.TF_DeleteStatus(c.status);
}

static void fail(gt_call *c, TF_Code code, const char *message) {
  if (!c->failed) gt_tf.TF_SetStatus(c->status, code, message);
  c->failed = true;
}

bool gt_require(gt_call *c, bool ok, const char *format, ...) {
  if (!ok) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail(c, TF_INVALID_ARGUMENT, message);
  }
  return !c->failed;
}

void gt_out_of_range(gt_call *c, const char *name, i64 i, i64 value, i64 limit) {
  gt_require(c, false, "%s[%lld] = %lld is not in [0, %lld)", name, (long long)i, (long long)value, (long long)limit);
}

bool gt_computed(gt_call *c, bool ok) {
  if (!ok) fail(c, TF_RESOURCE_EXHAUSTED, "out of memory for a kernel's work space; try a smaller batch");
  return !c->failed;
}

typedef struct {
  char text[MAX_RANK * 22 + 1];
} shape_text;

static shape_text text_of(gt_shape shape) {
  shape_text t = {""};
  for (int i = 0, at = 0; i < shape.rank; i++) {
    at += snprintf(t.text + at, sizeof t.text - at, i ? ",%lld" : "%lld", (long long)shape.dims[i]);
  }
  return t;
}

bool gt_require_shape(gt_call *c, const char *name, gt_shape got, gt_shape want) {
  if (got.rank == want.rank && memcmp(got.dims, want.dims, got.rank * sizeof(i64)) == 0) return !c->failed;
  return gt_require(c, false, "%s must have shape [%s], but has [%s]", name, text_of(want).text, text_of(got).text);
}

// take describes a tensor and gives up the handle, which would keep TensorFlow from reusing an input's memory.
static gt_tensor take(gt_call *c, TF_Tensor *handle, const char *name) {
  if (gt_tf.TF_GetCode(c->status) != TF_OK) c->failed = true;
  if (!gt_require(c, handle != NULL, "%s is missing", name)) return NO_TENSOR;
  gt_tensor t = {{gt_tf.TF_NumDims(handle)}, 1, gt_tf.TF_TensorData(handle), -1};
  if (gt_require(c, t.shape.rank <= MAX_RANK, "%s has more than %d dimensions", name, MAX_RANK)) {
    for (int i = 0; i < t.shape.rank; i++) t.count *= t.shape.dims[i] = gt_tf.TF_Dim(handle, i);
  }
  if (t.count > 0) t.element_bytes = gt_tf.TF_TensorByteSize(handle) / t.count;
  gt_tf.TF_DeleteTensor(handle);
  return c->failed ? NO_TENSOR : t;
}

gt_tensor gt_input(gt_call *c, int index, const char *name, int rank) {
  if (c->failed) return NO_TENSOR;
  TF_Tensor *handle = NULL;
  gt_tf.TF_GetInput(c->context, index, &handle, c->status);
  gt_tensor t = take(c, handle, name);
  t.input = index;
  bool fits = rank == ANY_RANK || t.shape.rank == rank;
  return gt_require(c, fits, "%s must have %d dimensions, but has %d", name, rank, t.shape.rank) ? t : NO_TENSOR;
}

gt_tensor gt_input_shaped(gt_call *c, int index, const char *name, gt_shape shape) {
  gt_tensor t = gt_input(c, index, name, ANY_RANK);
  return gt_require_shape(c, name, t.shape, shape) ? t : NO_TENSOR;
}

gt_tensor gt_last_input(gt_call *c, int index, const char *name, gt_shape shape) {
  if (c->inputs <= index || !gt_require(c, c->inputs == index + 1, "there may be only one %s", name)) return NO_TENSOR;
  return gt_input_shaped(c, index, name, shape);
}

// copy_variable is called when a reader still holds the variable's old value. It owns both handles.
static void copy_variable(TF_OpKernelContext *context, TF_Tensor *from, TF_Tensor *to) {
  void *data = gt_tf.TF_TensorData(from);
  if (data && gt_tf.TF_TensorType(from) == TF_FLOAT) memcpy(gt_tf.TF_TensorData(to), data, gt_tf.TF_TensorByteSize(from));
  gt_tf.TF_DeleteTensor(from);
  gt_tf.TF_DeleteTensor(to);
}

static gt_tensor variable(gt_call *c, int index, const char *name, bool sparse) {
  if (!gt_require(c, gt_tf.TF_GetInputTensorFromVariable, "this libtensorflow lets no kernel reach a variable")) return NO_TENSOR;
  TF_Tensor *handle = NULL;
  gt_tf.TF_GetInputTensorFromVariable(c->context, index, false, false, sparse, copy_variable, &handle, c->status);
  bool is_float = handle && gt_tf.TF_TensorType(handle) == TF_FLOAT;
  gt_tensor t = take(c, handle, name);
  if (t.count > 0 && !t.data) fail(c, TF_FAILED_PRECONDITION, "a variable was updated before it was initialized");
  return gt_require(c, is_float, "%s must be a float32 variable", name) ? t : NO_TENSOR;
}

gt_tensor gt_variable(gt_call *c, int index, const char *name) { return variable(c, index, name, false); }
gt_tensor gt_table(gt_call *c, int index, const char *name) { return variable(c, index, name, true); }

gt_tensor gt_output(gt_call *c, int index, gt_shape shape, gt_tensor reuse) {
  double elements = 1;
  for (int i = 0; i < shape.rank; i++) elements *= (double)max64(shape.dims[i], 1);
  if (elements > max_elements) gt_require(c, false, "a result of shape [%s] is too large", text_of(shape).text);
  if (c->failed) return NO_TENSOR;
  int reused;
  const gt_tensor t = take(c, gt_tf.TF_ForwardInputOrAllocateOutput(c->context, &reuse.input, reuse.input >= 0, index, shape.dims,
                                                                    shape.rank, &reused, c->status), "the result");
  if (!c->failed && !reused) gt_prefer_huge_pages(t.data, t.count);
  return t;
}
