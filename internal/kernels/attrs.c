// Attributes are copied when TensorFlow makes a node's kernel, and looked up by name when that runs.
#include <stdio.h>
#include <stdlib.h>

#include "op.h"

static void read_attr(gt_attr *a, TF_OpKernelConstruction *node, TF_Status *status) {
  char name[64] = "", type[16] = "";
  sscanf(a->declaration, "%63[^:]: %15s", name, type);
  if (strcmp(type, "float") == 0) gt_tf.TF_OpKernelConstruction_GetAttrFloat(node, name, &a->number, status);
  if (strcmp(type, "int") == 0) gt_tf.TF_OpKernelConstruction_GetAttrInt64(node, name, &a->whole, status);
  if (strcmp(type, "bool") == 0) gt_tf.TF_OpKernelConstruction_GetAttrBool(node, name, &a->flag, status);
  if (strcmp(type, "list(int)") == 0) {
    int32_t bytes;
    gt_tf.TF_OpKernelConstruction_GetAttrSize(node, name, &a->length, &bytes, status);
    gt_tf.TF_OpKernelConstruction_GetAttrInt64List(node, name, a->list, MAX_RANK, status);
  }
}

void *gt_read_attrs(const gt_op *op, TF_OpKernelConstruction *node) {
  TF_Status *status = gt_tf.TF_NewStatus();
  gt_attr *attrs = calloc(1 + MAX_ATTRS, sizeof *attrs);
  if (!attrs) gt_tf.TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  for (int i = 0; (i == 0 || op->attrs[i - 1]) && gt_tf.TF_GetCode(status) == TF_OK; i++) {
    attrs[i].declaration = i == 0 ? THREADS_ATTR : op->attrs[i - 1];
    read_attr(&attrs[i], node, status);
  }
  if (gt_tf.TF_GetCode(status) != TF_OK) gt_tf.TF_OpKernelConstruction_Failure(node, status);
  gt_tf.TF_DeleteStatus(status);
  return attrs;
}

static const gt_attr *find_attr(gt_call *c, const char *name) {
  static const gt_attr none;
  const size_t length = strlen(name);
  for (const gt_attr *a = c->attrs; a->declaration; a++) {
    if (strncmp(a->declaration, name, length) == 0 && a->declaration[length] == ':') return a;
  }
  gt_require(c, false, "the op declares no attribute %s", name);
  return &none;
}

float gt_float(gt_call *c, const char *name) { return find_attr(c, name)->number; }
bool gt_bool(gt_call *c, const char *name) { return find_attr(c, name)->flag; }
i64 gt_int(gt_call *c, const char *name) { return find_attr(c, name)->whole; }

gt_curve gt_curve_of(gt_call *c) {
  const i64 curve = gt_int(c, "curve");
  return gt_require(c, curve >= 0 && curve < CURVES, "there is no curve %lld", (long long)curve) ? curve : NO_CURVE;
}

gt_format gt_format_of(gt_call *c) { return gt_bool(c, "integers") ? INT16 : FLOAT32; }

const i64 *gt_ints(gt_call *c, const char *name, int count, i64 least) {
  static const i64 ones[MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
  const gt_attr *a = find_attr(c, name);
  bool ok = a->length == count;
  for (int i = 0; ok && i < count; i++) ok = a->list[i] >= least && a->list[i] <= INT32_MAX;
  return gt_require(c, ok, "%s must be %d numbers from %lld to %d", name, count, (long long)least, INT32_MAX) ? a->list : ones;
}
