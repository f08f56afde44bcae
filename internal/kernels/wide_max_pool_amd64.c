#include "wide.h"
#include "max_pool.c"
