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

// Card is a GPU, as NVIDIA's driver describes it.
type Card struct {
	Name       string
	Capability float64
}

// Cards lists the GPUs that the process can see.
func Cards() []Card { return cardsOf(cudaDriver) }

func cardsOf(driverFile string) (cards []Card) {
	driver, _ := open(driverFile, local) // WhyNoGPU explains a missing one
	var name [256]C.char
	var major, minor C.int
	for driver != nil && C.describe_card(driver, C.int(len(cards)), &name[0], C.int(len(name)), &major, &minor) {
		cards = append(cards, Card{C.GoString(&name[0]), float64(major) + float64(minor)/10})
	}
	return cards
}

// CheckCards names a GPU that this CUDA build has no code for. TensorFlow would list it, and fail in a step with an error about PTX.
func CheckCards() error { return checkCards(cudaDriver, Path()) }

func checkCards(driverFile, library string) error {
	for i, card := range cardsOf(driverFile) {
		if libtf.LacksCodeFor(library, card.Capability) {
			return fmt.Errorf("this build of TensorFlow has no code for GPU %d, %s, of compute capability %.1f; "+
				"install one that has with `train setup --gpu --from conda`, hide the card with CUDA_VISIBLE_DEVICES, or use the device \"cpu\"",
				i, card.Name, card.Capability)
		}
	}
	return nil
}
