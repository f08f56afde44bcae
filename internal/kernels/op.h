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

enum { MAX_RANK = 8, ANY_RANK = -1, MAX_ATTRS = 12 };

// An attribute's value in one node. A list of them ends with one that has no declaration.
typedef struct {
  const char *declaration;
  float number;
  i64 whole;
  unsigned char flag;
  int32_t length;
  i64 list[MAX_RANK];
} gt_attr;

// A call is one run of a kernel. After its first failure, the functions below do nothing and return empty tensors.
typedef struct {
  TF_OpKernelContext *context;
  TF_Status *status;
  const gt_attr *attrs;
  int inputs;
  bool failed;
} gt_call;

// An op's inputs, outputs and attributes are in TensorFlow's syntax, and each list ends with NULL.
typedef struct gt_op {
  const char *name;
  void *(*create)(TF_OpKernelConstruction *);
  void (*compute)(void *, TF_OpKernelContext *);
  const char *inputs[16], *outputs[8], *attrs[MAX_ATTRS];
  const struct gt_op *next;
  bool wide;  // whether this is the form for AVX-512
} gt_op;

// OP(Name, .inputs = {...}, .outputs = {...}, .attrs = {...}) { body } defines and registers the op GraphtrainName.
// The body gets its call as c, and runs holding a pool. Every op also has the attribute "threads".
#define OP(name, ...)                                                                                                   \
  static gt_op name##_op;                                                                                               \
  static void name##_body(gt_call *c);                                                                                  \
  static void *name##_create(TF_OpKernelConstruction *node) { return gt_read_attrs(&name##_op, node); }                 \
  static void name##_compute(void *attrs, TF_OpKernelContext *context) {                                                \
    gt_run_kernel("Graphtrain" #name, name##_body, attrs, context);                                                     \
  }                                                                                                                     \
  __attribute__((constructor)) static void name##_enlist(void) {                                                        \
    name##_op = (gt_op){"Graphtrain" #name, name##_create, name##_compute, __VA_ARGS__, .next = gt_ops, LANES == LINE}; \
    gt_ops = &name##_op;                                                                                                \
  }                                                                                                                     \
  static void name##_body(gt_call *c)

#define THREADS_ATTR "threads: int = 0"

extern const gt_op *gt_ops;
void *gt_read_attrs(const gt_op *op, TF_OpKernelConstruction *node);
void gt_run_kernel(const char *name, void (*kernel)(gt_call *), const gt_attr *attrs, TF_OpKernelContext *context);

// gt_float, gt_int and gt_bool return an attribute of that type, and gt_curve_of the one named "curve".
float gt_float(gt_call *c, const char *name);
i64 gt_int(gt_call *c, const char *name);
bool gt_bool(gt_call *c, const char *name);
gt_curve gt_curve_of(gt_call *c);

// An op with this attribute can take its products in integers, and gt_format_of says whether it should.
#define INTEGERS "integers: bool = false"
gt_format gt_format_of(gt_call *c);

// gt_ints returns a list(int) of exactly count numbers, which are small enough that no arithmetic on shapes overflows.
// After a failure they are ones.
const i64 *gt_ints(gt_call *c, const char *name, int count, i64 least);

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
  int element_bytes;
} gt_tensor;

#define NO_TENSOR ((gt_tensor){.input = -1})

gt_tensor gt_input(gt_call *c, int index, const char *name, int rank);

// gt_input_shaped returns an input that must have the given shape.
gt_tensor gt_input_shaped(gt_call *c, int index, const char *name, gt_shape shape);

// gt_last_input is gt_input_shaped for a list of at most one tensor at the end. Without one, its data is NULL.
gt_tensor gt_last_input(gt_call *c, int index, const char *name, gt_shape shape);

// gt_variable returns a float32 variable that the kernel may change.
gt_tensor gt_variable(gt_call *c, int index, const char *name);

// gt_table is gt_variable for one that is used by rows, as ResourceGather does. gt_variable would copy it on each call.
gt_tensor gt_table(gt_call *c, int index, const char *name);

// gt_output allocates an output. It takes over the memory of the input reuse if nothing else reads that.
gt_tensor gt_output(gt_call *c, int index, gt_shape shape, gt_tensor reuse);

// gt_require fails the call unless ok. It reports whether the call is still sound.
bool gt_require(gt_call *c, bool ok, const char *format, ...) __attribute__((format(printf, 3, 4)));
bool gt_require_shape(gt_call *c, const char *name, gt_shape got, gt_shape want);

// gt_out_of_range fails the call over element i of a list of indices, in the stock ops' words.
void gt_out_of_range(gt_call *c, const char *name, i64 i, i64 value, i64 limit);

// gt_computed takes the result of some arithmetic, where false means out of memory.
bool gt_computed(gt_call *c, bool ok);

static inline gt_shape vector_of(i64 length) { return (gt_shape){1, {length}}; }
static inline i64 last_dim(gt_tensor t) { return t.shape.rank > 0 ? t.shape.dims[t.shape.rank - 1] : 1; }
static inline gt_matrix matrix_of(gt_tensor t, bool transposed) {
  return transposed ? (gt_matrix){t.data, 1, t.shape.dims[1]} : (gt_matrix){t.data, t.shape.dims[1], 1};
}
static inline void clear(gt_tensor t) {
  if (t.count > 0) memset(t.data, 0, t.count * sizeof(float));
}

#endif
