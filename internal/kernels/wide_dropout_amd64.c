#include "wide.h"
#include "dropout.c"
