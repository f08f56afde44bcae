//go:build !cgo

package tf

import _ "github.com/graphtrain/graphtrain/internal/needcgo" // says what the build lacks
