//go:build !linux

package machine

import "math"

// memoryLimit knows of none: macOS adds swap as it is needed.
func memoryLimit() (limit float64, source string) { return math.Inf(1), "" }
