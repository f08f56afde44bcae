#include "wide.h"
#include "recurrence_cells.c"
