// Package download fetches checksummed files, and says where to cache them.
package download

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// ErrChecksum reports a file that is not the one expected.
var ErrChecksum = errors.New("checksum mismatch")

// stallLimit is how long a server may send nothing.
var stallLimit = time.Minute

// Spec says what to fetch. It needs at least one checksum, in hexadecimal.
type Spec struct {
	URL    string
	SHA256 string
	MD5    string // for publishers that give nothing better
}

// File makes dest hold the file that spec describes, and fetches it unless dest already does.
// dest appears only when complete and verified, and concurrent callers share one download.
// progress may be nil; its total is -1 when the server gives none.
func File(ctx context.Context, spec Spec, dest string, progress func(done, total int64)) error {
	if err := file(ctx, spec, dest, progress); err != nil {
		return fmt.Errorf("download %s: %w", spec.URL, err)
	}
	return nil
}

func file(ctx context.Context, spec Spec, dest string, progress func(done, total int64)) error {
	if spec.SHA256 == "" && spec.MD5 == "" {
		return errors.New("no checksum was given")
	}
	if spec.matchesFile(dest) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return err
	}
	// Hidden names keep these two from readers that list the directory.
	hidden := filepath.Join(filepath.Dir(dest), "."+filepath.Base(dest))
	unlock, err := Lock(ctx, hidden+".lock", nil)
	if err != nil {
		return err
	}
	defer unlock()
	if spec.matchesFile(dest) {
		return nil
	}

	// Under the lock one name is enough, and it reclaims what a killed process left.
	partial, err := os.Create(hidden + ".partial")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	defer partial.Close()
	sums := spec.checksums()
	if err := fetch(ctx, spec.URL, io.MultiWriter(partial, sums), progress); err != nil {
		return err
	}
	if err := sums.verify(); err != nil {
		return err
	}
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), dest)
}

// Lock takes an exclusive lock on a file, which the system drops if the process dies.
// It calls waiting, if not nil, when another holder makes it wait.
func Lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err == nil && !locked {
		if waiting != nil {
			waiting()
		}
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

func fetch(ctx context.Context, address string, to io.Writer, progress func(done, total int64)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := stallLimit
	stalled := time.AfterFunc(limit, func() { cancel(fmt.Errorf("the server sent nothing for %v", limit)) })
	defer stalled.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// Otherwise Go unpacks a .gz file that is served with a Content-Encoding, and its sum changes.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // without the address, which our caller adds
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}

	done, total := int64(0), response.ContentLength
	_, err = io.Copy(io.MultiWriter(to, writerFunc(func(chunk []byte) {
		stalled.Reset(limit)
		done += int64(len(chunk))
		if progress != nil {
			progress(done, total)
		}
	})), response.Body)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the connection broke after %d bytes; try again", done)
	}
	return err
}

type writerFunc func([]byte)

func (f writerFunc) Write(chunk []byte) (int, error) {
	f(chunk)
	return len(chunk), nil
}

type checksum struct {
	name, want string
	hash       hash.Hash
}

type checksums []checksum

func (s Spec) checksums() checksums {
	var sums checksums
	if s.SHA256 != "" {
		sums = append(sums, checksum{"SHA-256", s.SHA256, sha256.New()})
	}
	if s.MD5 != "" {
		sums = append(sums, checksum{"MD5", s.MD5, md5.New()})
	}
	return sums
}

func (s Spec) matchesFile(path string) bool {
	existing, err := os.Open(path)
	if err != nil {
		return false
	}
	defer existing.Close()
	sums := s.checksums()
	_, err = io.Copy(sums, existing)
	return err == nil && sums.verify() == nil
}

func (sums checksums) Write(chunk []byte) (int, error) {
	for _, sum := range sums {
		sum.hash.Write(chunk)
	}
	return len(chunk), nil
}

func (sums checksums) verify() error {
	for _, sum := range sums {
		if got := hex.EncodeToString(sum.hash.Sum(nil)); !strings.EqualFold(got, sum.want) {
			return fmt.Errorf("%w: its %s is %s, not %s; nothing was kept (a proxy or login page may have answered)",
				ErrChecksum, sum.name, got, sum.want)
		}
	}
	return nil
}
