#include "wide.h"
#include "panel.c"
