#include "wide.h"
#include "attention.c"
