package cluster

import (
	"cmp"
	"io"
	"net"
	"syscall"
	"unsafe"
)

// rawConn reads and writes a socket without telling Go's scheduler, which is safe as the socket never blocks.
// Each ordinary call wakes the scheduler's monitor thread, which then takes the core from the all-reduce many times in a step.
type rawConn struct {
	net.Conn
	socket syscall.RawConn
}

// raw returns anything but a socket as it is.
func raw(conn net.Conn) net.Conn {
	if local, ok := conn.(*net.UnixConn); ok {
		_ = local.SetWriteBuffer(batchSize) // unlike TCP's, it does not grow; the default only costs time
	}
	if c, ok := conn.(syscall.Conn); ok {
		if socket, err := c.SyscallConn(); err == nil {
			return rawConn{conn, socket}
		}
	}
	return conn
}

func (c rawConn) Read(p []byte) (int, error) {
	n, err := transfer(c.socket.Read, syscall.SYS_READ, p)
	if n == 0 && len(p) > 0 {
		err = cmp.Or(err, io.EOF)
	}
	return n, err
}

func (c rawConn) Write(p []byte) (sent int, err error) {
	for n := 0; sent < len(p) && err == nil; sent += n {
		n, err = transfer(c.socket.Write, syscall.SYS_WRITE, p[sent:])
	}
	return sent, err
}

// transfer makes one read or write, when the socket is ready for it.
func transfer(whenReady func(func(fd uintptr) bool) error, call uintptr, p []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	err := whenReady(func(fd uintptr) bool {
		n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		return errno != syscall.EAGAIN
	})
	if err != nil || errno != 0 {
		return 0, cmp.Or[error](err, errno)
	}
	return int(n), nil
}
