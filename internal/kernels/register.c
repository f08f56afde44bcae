#include "register.h"

#include <stdlib.h>

#include "op.h"

gt_api gt_tf;
const gt_op *gt_ops;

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

static void register_op(const gt_op *op, TF_Status *status) {
  TF_OpDefinitionBuilder *b = gt_tf.TF_NewOpDefinitionBuilder(op->name);
  for (const char *const *s = op->inputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddInput(b, *s);
  for (const char *const *s = op->outputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddOutput(b, *s);
  for (const char *const *s = op->attrs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddAttr(b, *s);
  // The stock ops that these replace have had their shapes inferred and checked already.
  gt_tf.TF_OpDefinitionBuilderSetShapeInferenceFunction(b, gt_tf.TF_ShapeInferenceContextSetUnknownShape);
  gt_tf.TF_RegisterOpDefinition(b, status);
  if (gt_tf.TF_GetCode(status) != TF_OK) return;
  gt_tf.TF_RegisterKernelBuilder(op->name, gt_tf.TF_NewKernelBuilder(op->name, "CPU", op->create, op->compute, free), status);
}

char *gt_kernels_register(void) {
  TF_Status *status = gt_tf.TF_NewStatus();
  for (const gt_op *op = gt_ops; op && gt_tf.TF_GetCode(status) == TF_OK; op = op->next) register_op(op, status);
  char *message = gt_tf.TF_GetCode(status) == TF_OK ? NULL : strdup(gt_tf.TF_Message(status));
  gt_tf.TF_DeleteStatus(status);
  return message;
}
