package pretrained_test

import (
	"context"
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/pretrained"
)

// This opens a tiny model in a folder. A Hugging Face name, such as "facebook/dinov2-small", works the same way.
// To tune it with the command's defaults, set job.Spec.Pretrained. examples/ownhead puts layers of its own on it.
func ExampleOpen() {
	model, err := pretrained.Open(context.Background(), "testdata/dinov2")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Family(), "tunes its", model.DefaultTune(), "by default")
	// Output: DINOv2 tunes its head by default
}
