#include "wide.h"
#include "patches.c"
