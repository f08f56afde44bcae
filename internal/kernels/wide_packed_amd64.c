#include "wide.h"
#include "packed.c"
