// What an op needs of TensorFlow: its attributes, its tensors and a way to fail.
#ifndef GRAPHTRAIN_OP_H
#define GRAPHTRAIN_OP_H

#include "compute.h"

// Our own declarations of the C API, so that building needs none of TensorFlow's files.
typedef struct TF_KernelBuilder TF_KernelBuilder;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_OpKernelConstruction TF_OpKernelConstruction;
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;
typedef struct TF_Status TF_Status;
typedef struct TF_TString TF_TString;
typedef struct TF_Tensor TF_Tensor;
typedef int TF_Code;
typedef int TF_DataType;
enum { TF_OK = 0, TF_INVALID_ARGUMENT = 3, TF_RESOURCE_EXHAUSTED = 8, TF_FAILED_PRECONDITION = 9 };
enum { TF_FLOAT = 1 };

typedef struct {
#define F(result, name, parameters) result(*name) parameters;
#include "tf_functions.h"
#undef F
} gt_api;

extern gt_api gt_tf;

// The attributes of every op. One that an op does not declare stays zero.
typedef struct {
  i64 window[2], strides[2];  // rows, then columns
  i64 padding[4];             // top, bottom, left, right
  i64 begin[3], size[3];      // rows, columns, channels
  float slope, epsilon;
  bool same, transpose_a, transpose_b, nesterov;
} gt_attrs;

// A call is one run of a kernel. After its first failure, the functions below do nothing and return empty tensors.
typedef struct {
  TF_OpKernelContext *context;
  TF_Status *status;
  const gt_attrs *attrs;
  int inputs;
  bool failed;
} gt_call;

// An op's inputs, outputs and attributes are in TensorFlow's syntax, and each list ends with NULL.
typedef struct {
  const char *name;
  void (*compute)(void *, TF_OpKernelContext *);
  const char *inputs[12], *outputs[6], *attrs[7];
} gt_op;

// Each of these lists ends with an op that has no name.
extern const gt_op gt_window_ops[], gt_dense_ops[], gt_norm_ops[], gt_layout_ops[], gt_update_ops[], gt_summary_ops[];

void gt_run_kernel(void (*kernel)(gt_call *), const gt_attrs *attrs, TF_OpKernelContext *context);

// KERNEL(name) starts the definition of a kernel, which runs holding the pool.
#define KERNEL(name)                                                                                           \
  static void name##_body(gt_call *c);                                                                         \
  static void name(void *attrs, TF_OpKernelContext *context) { gt_run_kernel(name##_body, attrs, context); } \
  static void name##_body(gt_call *c)

enum { MAX_RANK = 8, ANY_RANK = -1 };

typedef struct {
  int rank;
  i64 dims[MAX_RANK];
} gt_shape;

// A tensor's memory is TensorFlow's, and stays valid until the kernel returns.
typedef struct {
  gt_shape shape;
  i64 count;
  void *data;
  int input;  // its index among the inputs, or -1
} gt_tensor;

#define NO_TENSOR ((gt_tensor){.input = -1})

gt_tensor gt_input(gt_call *c, int index, const char *name, int rank);

// gt_input_shaped returns an input that must have the given shape.
gt_tensor gt_input_shaped(gt_call *c, int index, const char *name, gt_shape shape);

// gt_last_input is gt_input_shaped for a list of at most one tensor at the end. Without one, its data is NULL.
gt_tensor gt_last_input(gt_call *c, int index, const char *name, gt_shape shape);

// gt_variable returns a float32 variable that the kernel may change.
gt_tensor gt_variable(gt_call *c, int index, const char *name);

// gt_output allocates an output. It takes over the memory of the input reuse if nothing else reads that.
gt_tensor gt_output(gt_call *c, int index, gt_shape shape, gt_tensor reuse);

// gt_require fails the call unless ok. It reports whether the call is still sound.
bool gt_require(gt_call *c, bool ok, const char *format, ...) __attribute__((format(printf, 3, 4)));
bool gt_require_shape(gt_call *c, const char *name, gt_shape got, gt_shape want);

// gt_computed takes the result of a function in compute.h.
bool gt_computed(gt_call *c, bool ok);

static inline gt_shape vector_of(i64 length) { return (gt_shape){1, {length}}; }
static inline i64 last_dim(gt_tensor t) { return t.shape.rank > 0 ? t.shape.dims[t.shape.rank - 1] : 1; }
static inline void clear(gt_tensor t) {
  if (t.count > 0) memset(t.data, 0, t.count * sizeof(float));
}

#endif
