// The threads and scratch memory that all kernels share. TensorFlow's kernel C API lends neither.
#ifndef GRAPHTRAIN_POOL_H
#define GRAPHTRAIN_POOL_H

#include <stdbool.h>
#include <stdint.h>

enum { GT_MAX_THREADS = 256 };

// A task does piece number index of a job. scratch belongs to the thread that runs it.
typedef void gt_task(const void *job, int64_t index, float *scratch);

// gt_pool_set_threads sets how many threads run a job, the caller's included.
void gt_pool_set_threads(int threads);

// A kernel holds the pool from gt_pool_enter to gt_pool_leave; concurrent kernels take turns.
// The functions below them may only be called in between.
void gt_pool_enter(void);
void gt_pool_leave(void);

// gt_pool_run returns when tasks 0 to count-1 have run, each with at least scratch_floats of scratch.
// It runs nothing and returns false when that memory cannot be had.
bool gt_pool_run(gt_task *task, const void *job, int64_t count, int64_t scratch_floats);

// There are two shared buffers because a convolution holds one while it calls the matrix product.
typedef enum { GT_SHARED_KERNEL, GT_SHARED_MATMUL, GT_SHARED_COUNT } gt_shared;

// gt_pool_shared returns a buffer that is valid until it is asked for again, or NULL without memory.
float *gt_pool_shared(gt_shared which, int64_t floats);

#endif
