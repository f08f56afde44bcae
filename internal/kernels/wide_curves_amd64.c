#include "wide.h"
#include "curves.c"
