// What Go calls.
#ifndef GRAPHTRAIN_REGISTER_H
#define GRAPHTRAIN_REGISTER_H

#include <stdbool.h>

#include "pool.h"

// gt_choose_instructions settles which the kernels use on this processor, and names them. It is NULL if they should not run.
const char *gt_choose_instructions(bool allow_wide, bool allow_vnni);

// gt_kernels_function names the index'th function that is needed of libtensorflow, or is NULL after the last.
const char *gt_kernels_function(int index);
void gt_kernels_bind(int index, void *address);

// gt_kernels_register adds the ops to TensorFlow. It returns NULL, or a message for the caller to free.
char *gt_kernels_register(void);

// These pack a matrix once for all its products, and are in weights.c. gt_weights_format says which gt_format will hold
// the values, and gt_weights_floats how much room that needs. gt_pack_weights is false without memory.
int gt_weights_format(int wanted, const float *values, int64_t depth, int64_t columns);
int64_t gt_weights_floats(int format, int64_t depth, int64_t columns);
bool gt_pack_weights(float *to, int format, const float *values, int64_t depth, int64_t columns, bool transposed, int64_t threads);
void gt_unpack_weights(float *values, const float *packed, bool transposed);

#endif
