//go:build !linux

package divert

import "errors"

// Start refuses. On macOS each library is bound to the system's socket functions, whatever the program defines.
func Start(int, int, func([]string) error) (*Sockets, error) {
	return nil, errors.New("that can be done only on Linux; run the workers there, or in Linux containers")
}
