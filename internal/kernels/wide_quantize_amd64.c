#include "wide.h"
#include "quantize.c"
