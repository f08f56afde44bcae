#include "wide.h"
#include "depthwise.c"
