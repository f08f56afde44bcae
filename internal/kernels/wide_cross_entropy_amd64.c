#include "wide.h"
#include "cross_entropy.c"
