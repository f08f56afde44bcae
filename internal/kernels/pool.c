#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "simd.h"

// A waiting thread polls for this long before it sleeps: enough to bridge the small stock ops between two
// kernels, since waking costs as much as a small kernel. It yields its core to any thread that wants it.
enum { POLL_NANOSECONDS = 200000, PAUSES_PER_YIELD = 32 };

// The gate counts the workers inside the current job; they may only enter while this bit is set.
enum { GATE_OPEN = 1 << 30 };

typedef struct {
  float *data;
  i64 floats;
} buffer;

// Each thread starts on a range of its own, which keeps its data in its cache, then helps with the others'.
typedef struct {
  _Alignas(64) _Atomic i64 next;
  i64 end;
  buffer scratch;
} seat;

static struct {
  pthread_mutex_t turn, sleep;
  pthread_cond_t work_posted, work_done;
  int threads, workers;
  uint64_t caller_float_mode;
  buffer shared[GT_SHARED_COUNT];

  gt_task *task;
  const void *job;
  int seats_used;
  _Alignas(64) atomic_uint generation;
  atomic_int gate, sleepers;
  atomic_bool caller_asleep;
} pool = {
    .turn = PTHREAD_MUTEX_INITIALIZER,
    .sleep = PTHREAD_MUTEX_INITIALIZER,
    .work_posted = PTHREAD_COND_INITIALIZER,
    .work_done = PTHREAD_COND_INITIALIZER,
    .threads = 1,
};

static seat seats[GT_MAX_THREADS];

// Denormals are flushed to zero, as on TensorFlow's threads. Every thread that may take a task must agree.
#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };
static uint64_t float_mode(void) { return __builtin_ia32_stmxcsr(); }
static void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
static void relax(void) { __builtin_ia32_pause(); }
#else
enum { FLUSH_DENORMALS = 0 };
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
static void relax(void) {}
#endif

static bool reserve(buffer *b, i64 floats) {
#ifdef __SANITIZE_ADDRESS__
  if (b->data && b->floats == floats) return true;  // exact sizes, so that an overrun is seen
#else
  if (b->data && b->floats >= floats) return true;
#endif
  free(b->data);
  *b = (buffer){0};
  void *data;
  if (posix_memalign(&data, 64, max64(floats, 1) * sizeof(float)) != 0) return false;
  *b = (buffer){data, floats};
  return true;
}

static i64 now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * (i64)1000000000 + t.tv_nsec;
}

// poll_until reports whether ready came true before it was time to sleep.
static bool poll_until(bool (*ready)(unsigned), unsigned argument) {
  for (i64 deadline = 0;;) {
    for (int i = 0; i < PAUSES_PER_YIELD; i++) {
      if (ready(argument)) return true;
      relax();
    }
    if (deadline == 0) deadline = now() + POLL_NANOSECONDS;
    if (now() > deadline) return false;
    sched_yield();
  }
}

static bool job_after(unsigned seen) { return pool.generation != seen; }
static bool gate_is(unsigned value) { return pool.gate == (int)value; }

static void wake(pthread_cond_t *condition) {
  pthread_mutex_lock(&pool.sleep);
  pthread_mutex_unlock(&pool.sleep);  // whoever was about to wait is waiting now
  pthread_cond_broadcast(condition);
}

static void take_tasks(int self) {
  for (int i = 0; i < pool.seats_used; i++) {
    seat *from = &seats[(self + i) % pool.seats_used];
    for (i64 index; (index = from->next++) < from->end;) pool.task(pool.job, index, seats[self].scratch.data);
  }
}

// join_job reports whether the job had a seat for this worker. One that comes too late is not waited for.
static bool join_job(int self) {
  int gate = pool.gate;
  do {
    if (!(gate & GATE_OPEN)) return true;
  } while (!atomic_compare_exchange_weak(&pool.gate, &gate, gate + 1));
  bool seated = self < pool.seats_used;
  if (seated) take_tasks(self);
  if (--pool.gate == 0 && pool.caller_asleep) wake(&pool.work_done);
  return seated;
}

static void *worker(void *argument) {
  int self = (int)(intptr_t)argument;
  set_float_mode(float_mode() | FLUSH_DENORMALS);
  for (;;) {
    unsigned seen = pool.generation;
    if (join_job(self) && poll_until(job_after, seen)) continue;
    pthread_mutex_lock(&pool.sleep);
    pool.sleepers++;
    while (!job_after(seen)) pthread_cond_wait(&pool.work_posted, &pool.sleep);
    pool.sleepers--;
    pthread_mutex_unlock(&pool.sleep);
  }
  return NULL;
}

// hire starts workers until there are enough, or the system refuses; the result is the same with fewer.
static void hire(int wanted) {
  if (pool.workers >= wanted) return;
  sigset_t all, before;  // signals are for the Go runtime's threads
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pthread_t thread; pool.workers < wanted; pool.workers++) {
    if (pthread_create(&thread, NULL, worker, (void *)(intptr_t)(pool.workers + 1)) != 0) break;
    pthread_detach(thread);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void await_workers(void) {
  if (poll_until(gate_is, 0)) return;
  pthread_mutex_lock(&pool.sleep);
  pool.caller_asleep = true;
  while (!gate_is(0)) pthread_cond_wait(&pool.work_done, &pool.sleep);
  pool.caller_asleep = false;
  pthread_mutex_unlock(&pool.sleep);
}

bool gt_pool_run(gt_task *task, const void *job, i64 count, i64 scratch_floats) {
  int used = (int)clamp64(count, 1, pool.threads);
  for (int i = 0; i < used; i++) {
    if (!reserve(&seats[i].scratch, scratch_floats)) return false;
    seats[i].next = share(count, used, i);
    seats[i].end = share(count, used, i + 1);
  }
  pool.task = task;
  pool.job = job;
  pool.seats_used = used;
  if (used == 1) {
    take_tasks(0);
    return true;
  }
  hire(used - 1);
  pool.gate = GATE_OPEN;
  pool.generation++;
  if (pool.sleepers > 0) wake(&pool.work_posted);
  take_tasks(0);
  pool.gate -= GATE_OPEN;
  await_workers();
  return true;
}

float *gt_pool_shared(gt_shared which, i64 floats) {
  return reserve(&pool.shared[which], floats) ? pool.shared[which].data : NULL;
}

void gt_pool_enter(void) {
  pthread_mutex_lock(&pool.turn);
  pool.caller_float_mode = float_mode();
  set_float_mode(pool.caller_float_mode | FLUSH_DENORMALS);
}

void gt_pool_leave(void) {
  set_float_mode(pool.caller_float_mode);
  pthread_mutex_unlock(&pool.turn);
}

void gt_pool_set_threads(int threads) {
  pthread_mutex_lock(&pool.turn);
  pool.threads = (int)clamp64(threads, 1, GT_MAX_THREADS);
  pthread_mutex_unlock(&pool.turn);
}
