#include "register.h"

#include <stdio.h>
#include <stdlib.h>

#include "op.h"

gt_api gt_tf;

static const struct {
  const char *name;
  void *pointer;
} functions[] = {
#define F(result, name, parameters) {#name, &gt_tf.name},
#include "tf_functions.h"
#undef F
    {NULL, NULL},
};

const char *gt_kernels_function(int index) { return functions[index].name; }

void gt_kernels_bind(int index, void *address) { memcpy(functions[index].pointer, &address, sizeof address); }

bool gt_kernels_supported(void) {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;  // they compile, but have not been measured against the stock ops
#endif
}

typedef struct {
  TF_OpKernelConstruction *node;
  TF_Status *status;
} reader;

static bool has(reader r, const char *name) {
  return gt_tf.TF_GetCode(r.status) == TF_OK && gt_tf.TF_OpKernelConstruction_HasAttr(r.node, name, r.status);
}

static bool read_bool(reader r, const char *name) {
  unsigned char value = 0;
  if (has(r, name)) gt_tf.TF_OpKernelConstruction_GetAttrBool(r.node, name, &value, r.status);
  return value;
}

static float read_float(reader r, const char *name) {
  float value = 0;
  if (has(r, name)) gt_tf.TF_OpKernelConstruction_GetAttrFloat(r.node, name, &value, r.status);
  return value;
}

// read_ints reads exactly count numbers, which are small enough that no arithmetic on shapes overflows.
static void read_ints(reader r, const char *name, i64 *values, int count, i64 least) {
  if (!has(r, name)) return;
  int32_t length = 0, bytes;
  gt_tf.TF_OpKernelConstruction_GetAttrSize(r.node, name, &length, &bytes, r.status);
  bool ok = length == count;
  if (ok) gt_tf.TF_OpKernelConstruction_GetAttrInt64List(r.node, name, values, count, r.status);
  for (int i = 0; ok && i < count; i++) ok = values[i] >= least && values[i] <= INT32_MAX;
  if (ok) return;
  char message[128];
  snprintf(message, sizeof message, "%s must be %d numbers from %lld to %d", name, count, (long long)least, INT32_MAX);
  gt_tf.TF_SetStatus(r.status, TF_INVALID_ARGUMENT, message);
}

static void *create_kernel(TF_OpKernelConstruction *node) {
  reader r = {node, gt_tf.TF_NewStatus()};
  gt_attrs *a = calloc(1, sizeof *a);
  if (a) {
    read_ints(r, "window", a->window, 2, 1);
    read_ints(r, "strides", a->strides, 2, 1);
    read_ints(r, "padding", a->padding, 4, 0);
    read_ints(r, "begin", a->begin, 3, INT32_MIN);
    read_ints(r, "size", a->size, 3, 1);
    a->slope = read_float(r, "slope");
    a->epsilon = read_float(r, "epsilon");
    a->same = read_bool(r, "same");
    a->transpose_a = read_bool(r, "transpose_a");
    a->transpose_b = read_bool(r, "transpose_b");
    a->nesterov = read_bool(r, "nesterov");
  } else {
    gt_tf.TF_SetStatus(r.status, TF_RESOURCE_EXHAUSTED, "out of memory");
  }
  if (gt_tf.TF_GetCode(r.status) != TF_OK) gt_tf.TF_OpKernelConstruction_Failure(node, r.status);
  gt_tf.TF_DeleteStatus(r.status);
  return a;
}

static void register_op(const gt_op *op, TF_Status *status) {
  TF_OpDefinitionBuilder *b = gt_tf.TF_NewOpDefinitionBuilder(op->name);
  for (const char *const *s = op->inputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddInput(b, *s);
  for (const char *const *s = op->outputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddOutput(b, *s);
  for (const char *const *s = op->attrs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddAttr(b, *s);
  // The stock ops that these replace have had their shapes inferred and checked already.
  gt_tf.TF_OpDefinitionBuilderSetShapeInferenceFunction(b, gt_tf.TF_ShapeInferenceContextSetUnknownShape);
  gt_tf.TF_RegisterOpDefinition(b, status);
  if (gt_tf.TF_GetCode(status) != TF_OK) return;
  gt_tf.TF_RegisterKernelBuilder(op->name, gt_tf.TF_NewKernelBuilder(op->name, "CPU", create_kernel, op->compute, free), status);
}

char *gt_kernels_register(void) {
  const gt_op *lists[] = {gt_window_ops, gt_dense_ops, gt_norm_ops, gt_layout_ops, gt_update_ops, gt_summary_ops};
  TF_Status *status = gt_tf.TF_NewStatus();
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
    for (const gt_op *op = lists[i]; op->name && gt_tf.TF_GetCode(status) == TF_OK; op++) register_op(op, status);
  }
  char *message = gt_tf.TF_GetCode(status) == TF_OK ? NULL : strdup(gt_tf.TF_Message(status));
  gt_tf.TF_DeleteStatus(status);
  return message;
}
