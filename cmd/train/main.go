// Train trains graphtrain's built-in models, and has the tools around a run. See `train --help`.
package main

import (
	"github.com/graphtrain/graphtrain/cli"
	"github.com/graphtrain/graphtrain/models"
)

func main() { cli.Main(models.All()...) }
