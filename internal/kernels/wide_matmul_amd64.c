#include "wide.h"
#include "matmul.c"
