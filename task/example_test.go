package task_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/graphtrain/graphtrain/data"
	"github.com/graphtrain/graphtrain/task"
)

// A task turns a model's outputs into predictions, such as those that job.Model.Predict returns.
func Example() {
	schema := &data.Schema{Classes: []string{"cat", "dog"}}
	outputs := data.Batch{"probabilities": data.Of([]float32{0.25, 0.75}, 1, 2)}

	prediction := task.Classification.Decode(schema, outputs, 1)[0]
	fmt.Println(prediction.Class, prediction.Probability)

	prediction.Input = "rex.jpg"
	line, err := json.Marshal(prediction)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(line))
	// Output:
	// dog 0.75
	// {"input":"rex.jpg","class":"dog","index":1,"probability":0.75,"probabilities":{"cat":0.25,"dog":0.75}}
}
