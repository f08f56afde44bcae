// Centerloss gives a model of your own the whole command line:
//
//	go run ./examples/centerloss --epochs 3 --logdir runs/faces
//	go run ./examples/centerloss scalars runs/faces --tag center_loss
package main

import "github.com/graphtrain/graphtrain/cli"

func main() { cli.Main(faces) }
