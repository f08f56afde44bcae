#include "wide.h"
#include "batch_norm.c"
