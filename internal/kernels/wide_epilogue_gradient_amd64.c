#include "wide.h"
#include "epilogue_gradient.c"
