package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/graphtrain/graphtrain/internal/download"
)

// download puts a file into the cache. Concurrent callers, Python's too, share one transfer.
func (r *Repo) download(ctx context.Context, file string, found metadata) error {
	blob, lock := r.cache.path("blobs", found.hash), r.cache.lock(found.hash)
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return cacheError(err)
	}
	if err := os.MkdirAll(filepath.Dir(lock), 0o777); err != nil {
		return cacheError(err)
	}
	unlock, err := download.Lock(ctx, lock, nil)
	if err != nil {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return cacheError(err)
	}
	defer unlock()
	if checkHash(blob, found.hash) != nil {
		if err := r.downloadBlob(ctx, file, found, blob); err != nil {
			return err
		}
	}
	return cacheError(r.cache.link(found.commit, file, found.hash))
}

// downloadBlob goes on from what an earlier attempt or process left. The blob appears only when it is verified.
func (r *Repo) downloadBlob(ctx context.Context, file string, found metadata, blob string) error {
	partial, err := os.OpenFile(blob+".incomplete", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return cacheError(err)
	}
	defer partial.Close()
	t := transfer{repo: r, file: file, metadata: found, to: partial}
	if t.done, err = partial.Seek(0, io.SeekEnd); err != nil {
		return cacheError(err)
	}
	resumed := t.done > 0
	err = t.complete(ctx)
	if errors.Is(err, download.ErrChecksum) && resumed { // the old part may be at fault
		if err = t.restart(); err == nil {
			err = t.complete(ctx)
		}
	}
	if errors.Is(err, download.ErrChecksum) {
		_ = os.Remove(partial.Name())
		return fmt.Errorf("%q arrived damaged (%w), and was not kept; try again, and check any proxy", file, err)
	}
	if err != nil {
		return r.explain(err, true)
	}
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return cacheError(err)
	}
	return cacheError(os.Rename(partial.Name(), blob))
}

// transfer appends the rest of a file to its first part.
type transfer struct {
	metadata
	repo *Repo
	file string
	to   *os.File
	done int64
}

// complete gives up only when several attempts in a row get no further.
func (t *transfer) complete(ctx context.Context) error {
	for t.done < t.size {
		furthest := t.done
		err := retry(ctx, func() error {
			err := t.receive(ctx)
			if isTransient(err) && t.done > furthest {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return checkHash(t.to.Name(), t.hash)
}

func (t *transfer) restart() error {
	t.done = 0
	return cacheError(t.to.Truncate(0))
}

func (t *transfer) receive(ctx context.Context) error {
	c := t.repo.client
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(c.stallLimit, func() { cancel(fmt.Errorf("the server sent nothing for %v", c.stallLimit)) })
	defer stalled.Stop()

	response, err := c.request(ctx, http.MethodGet, t.repo.Name, t.commit, t.file, t.done)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusPartialContent {
		if err := t.restart(); err != nil {
			return err
		}
	}
	buffer := make([]byte, 256<<10)
	for t.done < t.size {
		n, readErr := response.Body.Read(buffer[:min(int64(len(buffer)), t.size-t.done)])
		if _, err := t.to.Write(buffer[:n]); err != nil {
			return cacheError(err)
		}
		t.done += int64(n)
		c.progress(t.file, t.done, t.size)
		stalled.Reset(c.stallLimit)
		if readErr != nil && t.done < t.size {
			return networkError{fmt.Errorf("%q broke off after %d of %d bytes: %w", t.file, t.done, t.size, readErr)}
		}
	}
	return nil
}
