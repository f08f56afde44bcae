package cluster

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Workers talk over TLS 1.3 with throwaway certificates. Each end then proves that it has the job's key, by an HMAC of a value
// that only the two ends of that connection share (RFC 9266). So a proof cannot be replayed, or relayed by someone in between.
//
// The caller proves itself first. A certificate made from the secret would let anyone who reaches the port test guesses offline.

type proof [sha256.Size]byte

// welcome answers a caller's proof. It is all zeros if that was wrong.
type welcome struct {
	Proof      proof
	Rank, Size uint32
}

// strangerError says that what answers at a worker's address is not that worker, which waiting will not mend.
type strangerError struct {
	member  member
	problem string
}

func (e *strangerError) Error() string { return fmt.Sprint(e.member, " ", e.problem) }

func newTLSConfig() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		InsecureSkipVerify:          true, // the proofs take the place of a certificate authority
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, err
}

// proofs completes the TLS handshake, and returns what each end must send.
func proofs(conn *tls.Conn, key []byte) (caller, callee proof, err error) {
	if err := conn.Handshake(); err != nil {
		return caller, callee, err
	}
	state := conn.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, sha256.Size)
	sign := func(role string) proof {
		mac := hmac.New(sha256.New, key)
		mac.Write(append([]byte(role), binding...))
		return proof(mac.Sum(nil))
	}
	return sign("caller"), sign("callee"), err
}

// greet is the caller's half of the handshake with a rank.
func (t *tunnel) greet(conn *tls.Conn, rank int) error {
	stranger := func(format string, args ...any) error {
		return &strangerError{t.members[rank], fmt.Sprintf(format, args...)}
	}
	own, wanted, err := proofs(conn, t.key)
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return stranger("answers without encryption; check that no other program has its port, and that all workers run the same version")
	}
	if err != nil {
		return err
	}
	if _, err := conn.Write(own[:]); err != nil {
		return err
	}
	var answer welcome
	switch err := binary.Read(conn, binary.BigEndian, &answer); {
	case err != nil:
		return err
	case !hmac.Equal(answer.Proof[:], wanted[:]):
		return stranger("does not have this worker's secret; set %s to the same value on every worker", secretVar)
	case int(answer.Rank) != rank || int(answer.Size) != len(t.members):
		return stranger("says that it has rank %d of %d workers, not %d of %d; give all workers the same cluster in %s, and each its own task",
			answer.Rank, answer.Size, rank, len(t.members), configVar)
	}
	return nil
}

// admit is the other half. It reads nothing but a proof from a caller that has not given the right one.
func (t *tunnel) admit(conn *tls.Conn) error {
	wanted, own, err := proofs(conn, t.key)
	if err != nil {
		return err
	}
	var given proof
	if _, err := io.ReadFull(conn, given[:]); err != nil {
		return err
	}
	if !hmac.Equal(given[:], wanted[:]) {
		return errors.Join(errors.New("the caller does not have the secret"), binary.Write(conn, binary.BigEndian, welcome{}))
	}
	return binary.Write(conn, binary.BigEndian, welcome{own, uint32(t.rank), uint32(len(t.members))})
}
