package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"time"

	"github.com/graphtrain/graphtrain/internal/cluster/divert"
)

const (
	dialTimeout, handshakeTimeout = 5 * time.Second, 10 * time.Second
	// maxUnproven limits the callers that have yet to prove themselves, so that strangers cannot use up the process's files.
	maxUnproven = 128
)

// tunnel carries all traffic between workers, authenticated both ways and encrypted. It is the only thing on the network.
type tunnel struct {
	job
	key  []byte
	tls  *tls.Config
	port net.Listener
}

// newTunnel takes this worker's port on every interface, since its address may be a name that only the others can resolve.
func newTunnel(j job, key []byte) (*tunnel, error) {
	config, err := newTLSConfig()
	if err != nil {
		return nil, err
	}
	_, number, _ := net.SplitHostPort(j.members[j.rank].address) // parseJob has checked it
	port, err := net.Listen("tcp", ":"+number)
	if err != nil {
		return nil, fmt.Errorf("cannot listen as %v: %w; check that no other program has that port", j.members[j.rank], err)
	}
	return &tunnel{j, key, config, port}, nil
}

// carry joins the server's sockets to the other workers, until the process exits.
// A connection that cannot be passed on is closed, which gRPC takes as a failure of the network.
func (t *tunnel) carry(sockets *divert.Sockets) {
	go t.receive(sockets.DialServer)
	for rank, listener := range sockets.Outgoing {
		go func() {
			for local := range connections(listener) {
				go pipe(local, func() (net.Conn, error) { return t.dial(context.Background(), rank) })
			}
		}()
	}
}

// receive passes the callers that prove themselves on to the server.
func (t *tunnel) receive(dialServer func() (net.Conn, error)) {
	unproven := make(chan struct{}, maxUnproven)
	for conn := range connections(t.port) {
		unproven <- struct{}{}
		remote := batched(tls.Server, conn, t.tls)
		go pipe(remote, func() (net.Conn, error) {
			defer func() { <-unproven }()
			if err := handshake(context.Background(), conn, func() error { return t.admit(remote.Conn) }); err != nil {
				return nil, err
			}
			return dialServer()
		})
	}
}

// dial returns a connection to a worker that has proved itself. It uses no proxy.
func (t *tunnel) dial(ctx context.Context, rank int) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", t.members[rank].address)
	if err != nil {
		return nil, err
	}
	remote := batched(tls.Client, conn, t.tls)
	return remote, handshake(ctx, conn, func() error { return t.greet(remote.Conn, rank) })
}

// handshake runs an exchange, and closes the connection if that fails or takes too long.
func handshake(ctx context.Context, conn net.Conn, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	keepOpen := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := exchange(); err != nil || keepOpen() {
		return err
	}
	return ctx.Err()
}

// connections yields what a listener accepts, until it is closed.
func connections(listener net.Listener) iter.Seq[net.Conn] {
	return func(yield func(net.Conn) bool) {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(100 * time.Millisecond) // such as a shortage of files, which may pass
			case !yield(conn):
				return
			}
		}
	}
}

// pipe copies both ways between a connection and the one that it opens, until either ends.
func pipe(from net.Conn, open func() (net.Conn, error)) {
	defer from.Close()
	to, err := open()
	if err != nil {
		return
	}
	defer to.Close()
	from, to = raw(from), raw(to)
	ended := make(chan struct{}, 2)
	for _, ends := range [][2]net.Conn{{to, from}, {from, to}} {
		go func() {
			// Without the wrappers, a socket would do the copying itself, in small pieces.
			_, _ = io.CopyBuffer(struct{ io.Writer }{ends[0]}, struct{ io.Reader }{ends[1]}, make([]byte, batchSize))
			ended <- struct{}{}
		}()
	}
	<-ended
}
