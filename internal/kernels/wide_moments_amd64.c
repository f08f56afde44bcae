#include "wide.h"
#include "moments.c"
