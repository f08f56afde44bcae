package divert

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "divert.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Start calls create, which must make the server of one rank from the given addresses of all ranks, but not start it.
// It fails unless the server then listens on its private socket and on no TCP port. Call it once in a process.
func Start(rank, size int, create func(addresses []string) error) (*Sockets, error) {
	if !C.gt_ahead_of_libc() {
		return nil, errors.New("this program's bind, connect and getsockname are not graphtrain's; " +
			"build it as an executable, not as a shared library or plugin, and do not define those functions")
	}
	host := netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, C.GT_STAND_IN_HOST)))
	files := unsafe.Slice((*C.int)(C.malloc(C.size_t(size)*C.sizeof_int)), size)
	s, addresses := &Sockets{Outgoing: map[int]net.Listener{}}, make([]string, size)
	var server *net.UnixListener
	for i := range size {
		listener, file, err := listenPrivately()
		if err != nil {
			return nil, fmt.Errorf("cannot make a Unix socket: %w; it needs /proc, and a directory in TMPDIR for a moment", err)
		}
		addresses[i], files[i] = netip.AddrPortFrom(host, uint16(i+1)).String(), C.int(file)
		if i == rank {
			server, s.serverPath = listener, pathOf(file)
		} else {
			s.Outgoing[i] = listener
		}
	}
	C.gt_divert_connects(&files[0], C.int(size))
	return s, bindTo(server, rank+1, func() error { return create(addresses) })
}

// bindTo hands the listener to whatever binds a TCP port during create. If that port gets opened after all, it is shut again.
func bindTo(listener *net.UnixListener, port int, create func() error) error {
	defer listener.Close() // gRPC gets a copy
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	before, err := listenersOn(port) // the program's own
	if err != nil {
		return err
	}
	C.gt_divert_bind(C.int(port), C.int(socket.Fd()))
	createErr := create()
	diverted := C.gt_end_bind()
	after, err := listenersOn(port)
	for _, fd := range after {
		if !slices.Contains(before, fd) {
			diverted, err = false, errors.Join(err, unix.Shutdown(fd, unix.SHUT_RDWR))
		}
	}
	if createErr == nil && !diverted {
		createErr = errors.New("this build of TensorFlow does not keep to the private socket; install another with `train setup`")
	}
	return errors.Join(createErr, err)
}

func pathOf(file int) string { return "/proc/self/fd/" + strconv.Itoa(file) }

// listenPrivately returns a Unix socket and an open descriptor of its file, which is already deleted.
// So other users cannot reach the socket, and a killed process leaves nothing behind.
func listenPrivately() (listener *net.UnixListener, file int, err error) {
	name, err := os.MkdirTemp("", "graphtrain-")
	if err != nil {
		return nil, 0, err
	}
	defer os.RemoveAll(name)
	dir, err := os.Open(name)
	if err != nil {
		return nil, 0, err
	}
	defer dir.Close()
	path := pathOf(int(dir.Fd())) + "/socket" // TMPDIR may be too long for a socket's address
	if listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path}); err != nil {
		return nil, 0, err
	}
	listener.SetUnlinkOnClose(false)
	file, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	return listener, file, err
}

// listenersOn asks the kernel which of this process's descriptors listen on a TCP port.
func listenersOn(port int) (fds []int, err error) {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); listeningPort(fd) == port {
			fds = append(fds, fd)
		}
	}
	return fds, err
}

// listeningPort is 0 for anything but a listening TCP socket. Go makes its own system calls, so these are not diverted.
func listeningPort(fd int) int {
	if listens, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); listens == 0 {
		return 0
	}
	switch address, _ := unix.Getsockname(fd); address := address.(type) {
	case *unix.SockaddrInet4:
		return address.Port
	case *unix.SockaddrInet6:
		return address.Port
	}
	return 0
}
