package cluster

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// endOf returns one end of a job of two, whose rank 1 is at the listener.
func endOf(t *testing.T, rank int, key string, listener net.Listener) *tunnel {
	config, err := newTLSConfig()
	require.NoError(t, err)
	return &tunnel{job{[]member{{"worker", 0, "a:1"}, {"worker", 1, listener.Addr().String()}}, rank}, []byte(key), config, listener}
}

// echoBehind runs a worker's port with an echo in the place of TensorFlow.
func echoBehind(t *testing.T, rank int, key string) net.Listener {
	listener := listen(t)
	go endOf(t, rank, key, listener).receive(func() (net.Conn, error) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(far, far) }()
		return near, nil
	})
	return listener
}

// answerOnce has a function take the first call to a new port.
func answerOnce(t *testing.T, answer func(net.Conn)) net.Listener {
	listener := listen(t)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			answer(conn)
		}
	}()
	return listener
}

func TestTrafficArrivesAndIsEncryptedOnTheWay(t *testing.T) {
	worker, seen := echoBehind(t, 1, "key"), make(chan string, 1)
	router := answerOnce(t, func(from net.Conn) {
		var wire strings.Builder
		if to, err := net.Dial("tcp", worker.Addr().String()); assert.NoError(t, err) {
			defer to.Close()
			go func() { _, _ = io.Copy(from, to) }()
			_, _ = io.Copy(io.MultiWriter(&wire, to), from)
		}
		seen <- wire.String()
	})
	conn, err := endOf(t, 0, "key", router).dial(t.Context(), 1)
	require.NoError(t, err)
	sent := bytes.Repeat([]byte("gradients"), 100_000)
	go func() { _, _ = conn.Write(sent) }()
	echoed := make([]byte, len(sent))
	_, err = io.ReadFull(conn, echoed)
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	assert.True(t, bytes.Equal(sent, echoed))
	wire := <-seen
	assert.Greater(t, len(wire), len(sent))
	assert.False(t, strings.Contains(wire, "gradients"))
}

func TestACallerRefusesAllButTheWorkerThatItWants(t *testing.T) {
	worker := echoBehind(t, 1, "key")
	config, err := newTLSConfig()
	require.NoError(t, err)
	const noSecret = "does not have this worker's secret"
	for name, c := range map[string]struct {
		port net.Listener
		want string
	}{
		"another secret": {echoBehind(t, 1, "other key"), noSecret},
		"another rank":   {echoBehind(t, 0, "key"), "says that it has rank 0 of 2 workers, not 1 of 2"},
		"another program": {answerOnce(t, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "SSH-2.0-server\r\n")
			_, _ = io.Copy(io.Discard, conn)
		}), "answers without encryption"},
		"its own proof sent back": {answerOnce(t, func(conn net.Conn) {
			answer, remote := welcome{Rank: 1, Size: 2}, tls.Server(conn, config)
			_, _ = io.ReadFull(remote, answer.Proof[:])
			_ = binary.Write(remote, binary.BigEndian, answer)
		}), noSecret},
		"a proxy that decrypts": {answerOnce(t, func(conn net.Conn) {
			pipe(tls.Server(conn, config), func() (net.Conn, error) { return tls.Dial("tcp", worker.Addr().String(), config) })
		}), noSecret},
	} {
		_, err := endOf(t, 0, "key", c.port).dial(t.Context(), 1)
		assert.ErrorContains(t, err, c.want, name)
	}
}

func TestRefusedCallersDoNotKeepAWorkerOut(t *testing.T) {
	worker := echoBehind(t, 1, "key")
	for range maxUnproven + 1 {
		conn, err := net.Dial("tcp", worker.Addr().String())
		require.NoError(t, err)
		require.NoError(t, conn.Close())
	}
	conn, err := endOf(t, 0, "key", worker).dial(t.Context(), 1)
	require.NoError(t, err)
	assert.NoError(t, conn.Close())
}

func TestSecrets(t *testing.T) {
	for _, weak := range []string{"", " \n", "password", "0123456789abcdef0123456789abcde", strings.Repeat("changeme", 8)} {
		_, err := keyFrom(weak)
		assert.ErrorContains(t, err, "openssl rand -hex 32", weak)
	}
	// From Python's hashlib.pbkdf2_hmac.
	key, err := keyFrom("\ufeff9d41c7e02b6f85a3d0e7194c6b28fa53\r\n")
	require.NoError(t, err)
	assert.Equal(t, "b2d2605ec332f93a473e077462bc450cc4b08ce73d6ffc284822460e968d00e6", hex.EncodeToString(key))
}
