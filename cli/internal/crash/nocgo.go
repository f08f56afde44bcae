//go:build !cgo

package crash

import _ "github.com/graphtrain/graphtrain/internal/needcgo" // says what the build lacks
