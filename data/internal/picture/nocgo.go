//go:build !cgo

package picture

import _ "github.com/graphtrain/graphtrain/internal/needcgo" // says what the build lacks
