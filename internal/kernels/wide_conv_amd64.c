#include "wide.h"
#include "conv.c"
