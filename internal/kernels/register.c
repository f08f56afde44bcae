#include "register.h"

#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif
#if defined(__aarch64__) && defined(__linux__)
#include <sys/prctl.h>
#endif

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

bool gt_wide, gt_vnni;

#ifdef __x86_64__
static bool has_wide_vectors(void) {
#ifdef GT_WIDE_ON_AVX2
  return true;
#else
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl");
#endif
}

// has_vnni asks about the encoding that goes with the width.
static bool has_vnni(bool wide) {
  unsigned a = 0, b, c = 0, d;
  __get_cpuid_count(7, !wide, &a, &b, &c, &d);
  return wide ? c >> 11 & 1 : a >> 4 & 1;
}
#endif

const char *gt_choose_instructions(bool allow_wide, bool allow_vnni) {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return NULL;
  gt_wide = allow_wide && has_wide_vectors();
  gt_vnni = allow_vnni && has_vnni(gt_wide);
  return gt_wide ? (gt_vnni ? "AVX-512, VNNI" : "AVX-512") : (gt_vnni ? "AVX2, VNNI" : "AVX2");
#elif defined(__aarch64__)
#ifdef PR_SVE_GET_VL
  const int sve = prctl(PR_SVE_GET_VL);
  if (sve >= 0 && (sve & PR_SVE_VL_LEN_MASK) > (int)sizeof(vec)) return NULL;  // the stock products may use these
#endif
  return "NEON";
#else
  return NULL;
#endif
}

static void register_op(const gt_op *op, TF_Status *status) {
  TF_OpDefinitionBuilder *b = gt_tf.TF_NewOpDefinitionBuilder(op->name);
  for (const char *const *s = op->inputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddInput(b, *s);
  for (const char *const *s = op->outputs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddOutput(b, *s);
  for (const char *const *s = op->attrs; *s; s++) gt_tf.TF_OpDefinitionBuilderAddAttr(b, *s);
  gt_tf.TF_OpDefinitionBuilderAddAttr(b, THREADS_ATTR);
  // The stock ops that these replace have had their shapes inferred and checked already.
  gt_tf.TF_OpDefinitionBuilderSetShapeInferenceFunction(b, gt_tf.TF_ShapeInferenceContextSetUnknownShape);
  gt_tf.TF_RegisterOpDefinition(b, status);
  if (gt_tf.TF_GetCode(status) != TF_OK) return;
  gt_tf.TF_RegisterKernelBuilder(op->name, gt_tf.TF_NewKernelBuilder(op->name, "CPU", op->create, op->compute, free), status);
}

// is_chosen picks one of an op's two forms, if it has two.
static bool is_chosen(const gt_op *op) {
  for (const gt_op *other = gt_ops; other; other = other->next) {
    if (other != op && strcmp(other->name, op->name) == 0) return op->wide == gt_wide;
  }
  return true;
}

char *gt_kernels_register(void) {
  TF_Status *status = gt_tf.TF_NewStatus();
  for (const gt_op *op = gt_ops; op && gt_tf.TF_GetCode(status) == TF_OK; op = op->next) {
    if (is_chosen(op)) register_op(op, status);
  }
  char *message = gt_tf.TF_GetCode(status) == TF_OK ? NULL : strdup(gt_tf.TF_Message(status));
  gt_tf.TF_DeleteStatus(status);
  return message;
}
