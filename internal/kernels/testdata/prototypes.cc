// Compiles only if tf_functions.h agrees with TensorFlow's own headers, which come with its Python package:
//   c++ -std=c++17 -fsyntax-only -I <site-packages>/tensorflow/include prototypes.cc
#include <type_traits>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/kernels_experimental.h"
#include "tensorflow/c/ops.h"
#include "tensorflow/c/tf_tstring.h"

#define F(result, name, parameters) static_assert(std::is_same_v<decltype(name), result parameters>, #name " differs");
#include "../tf_functions.h"

// The values that op.h repeats.
static_assert(TF_OK == 0 && TF_INVALID_ARGUMENT == 3 && TF_RESOURCE_EXHAUSTED == 8 && TF_FAILED_PRECONDITION == 9);
static_assert(TF_FLOAT == 1);
