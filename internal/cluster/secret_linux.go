package cluster

/*
#include <stdlib.h>
#include <string.h>

// `ps e` and /proc show the memory in which a process received its environment, even after unsetenv.
// So the variable moves to the heap, and its first place is wiped.
static void hide_variable(const char* name) {
  char* first = getenv(name);
  if (first && setenv(name, first, 1) == 0 && getenv(name) != first) memset(first, 0, strlen(first));
}
*/
import "C"

import "unsafe"

func init() {
	name := C.CString(secretVar)
	defer C.free(unsafe.Pointer(name))
	C.hide_variable(name)
}
