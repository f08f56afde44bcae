package graphbuild

import (
	"maps"
	"slices"
)

// OpsWithRules lists the ops that have a gradient rule of our own, so that a test can demand a check for each.
func OpsWithRules() []string { return slices.Sorted(maps.Keys(rules)) }
