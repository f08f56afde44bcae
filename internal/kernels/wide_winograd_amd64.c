#include "wide.h"
#include "winograd.c"
