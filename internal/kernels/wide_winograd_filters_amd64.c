#include "wide.h"
#include "winograd_filters.c"
