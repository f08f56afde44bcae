#include "wide.h"
#include "rows.c"
