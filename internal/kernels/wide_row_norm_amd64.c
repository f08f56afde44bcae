#include "wide.h"
#include "row_norm.c"
