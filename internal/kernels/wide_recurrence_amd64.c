#include "wide.h"
#include "recurrence.c"
