#include "wide.h"
#include "winograd_tiles.c"
