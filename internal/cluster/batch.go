package cluster

import (
	"bufio"
	"crypto/tls"
	"net"
	"os"
	"sync"
)

// batchSize is the most bytes that the tunnel moves in one system call.
const batchSize = 512 << 10

// batchedTLS moves many TLS records in each system call. A call and a wake-up for every 16 KB would halve a small model's speed.
type batchedTLS struct {
	*tls.Conn
	wire *wire
}

// batched takes tls.Client or tls.Server.
func batched(side func(net.Conn, *tls.Config) *tls.Conn, conn net.Conn, config *tls.Config) batchedTLS {
	conn = raw(conn)
	w := &wire{Conn: conn, received: bufio.NewReaderSize(conn, batchSize)}
	return batchedTLS{side(w, config), w}
}

// Read waits for one record, and adds those that came with it.
func (c batchedTLS) Read(p []byte) (n int, err error) {
	n, err = c.Conn.Read(p)
	c.wire.bufferedOnly = true
	for more := n; more > 0 && n < len(p); n += more {
		more, _ = c.Conn.Read(p[n:]) // a real failure comes again at the next Read
	}
	c.wire.bufferedOnly = false
	return n, err
}

// Write sends all of p's records together.
func (c batchedTLS) Write(p []byte) (int, error) {
	c.wire.hold()
	n, err := c.Conn.Write(p)
	if sendErr := c.wire.release(); sendErr != nil {
		return 0, sendErr
	}
	return n, err
}

// wire is the connection under TLS.
type wire struct {
	net.Conn
	received     *bufio.Reader
	bufferedOnly bool

	mu      sync.Mutex // TLS also writes when it reads or closes
	holding bool
	held    []byte
}

func (w *wire) Read(p []byte) (int, error) {
	if w.bufferedOnly && w.received.Buffered() == 0 {
		return 0, os.ErrDeadlineExceeded // the one error after which TLS can read on
	}
	return w.received.Read(p)
}

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.holding {
		return w.Conn.Write(p)
	}
	w.held = append(w.held, p...)
	return len(p), nil
}

func (w *wire) hold() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = true
}

func (w *wire) release() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.Conn.Write(w.held)
	w.holding, w.held = false, w.held[:0]
	return err
}
