#include "wide.h"
#include "update.c"
