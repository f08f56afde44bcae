package tf

/*
#include "binding.h"

// describe_card asks NVIDIA's driver about a card that CUDA_VISIBLE_DEVICES leaves in view. It is false past the last one.
static bool describe_card(void* driver, int ordinal, char* name, int size, int* major, int* minor) {
  enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };
  int (*init)(unsigned) = gt_library_symbol(driver, "cuInit");
  int (*get)(int*, int) = gt_library_symbol(driver, "cuDeviceGet");
  int (*get_name)(char*, int, int) = gt_library_symbol(driver, "cuDeviceGetName");
  int (*get_attribute)(int*, int, int) = gt_library_symbol(driver, "cuDeviceGetAttribute");
  int card;
  return init && get && get_name && get_attribute && !init(0) && !get(&card, ordinal) && !get_name(name, size, card) &&
         !get_attribute(major, CAPABILITY_MAJOR, card) && !get_attribute(minor, CAPABILITY_MINOR, card);
}
*/
import "C"

import (
	"fmt"

	"github.com/graphtrain/graphtrain/internal/tf/libtf"
)

// CheckCards names a GPU that this CUDA build has no code for. TensorFlow would list it, and fail in a step with an error about PTX.
func CheckCards() error { return checkCards(cudaDriver, Path()) }

func checkCards(driverFile, library string) error {
	driver, _ := open(driverFile, local) // WhyNoGPU explains a missing one
	var name [256]C.char
	var major, minor C.int
	for i := 0; driver != nil && C.describe_card(driver, C.int(i), &name[0], C.int(len(name)), &major, &minor); i++ {
		if libtf.LacksCodeFor(library, float64(major)+float64(minor)/10) {
			return fmt.Errorf("this build of TensorFlow has no code for GPU %d, %s, of compute capability %d.%d; "+
				"install one that has with `train setup --gpu --from conda`, hide the card with CUDA_VISIBLE_DEVICES, or use the device \"cpu\"",
				i, C.GoString(&name[0]), major, minor)
		}
	}
	return nil
}
