package hub

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/download"
)

const (
	pullRequest = model + "@refs/pr/1"
	shards      = "first shardsecond shard"
)

var weightsHash = fmt.Sprintf("%x", sha256.Sum256([]byte(weights)))

func (h *fakeHub) path(parts ...string) string {
	return filepath.Join(h.cache, "models--owner--model", filepath.Join(parts...))
}

func failure(t *testing.T, source string) error {
	_, err := getWeights(t, source, nil)
	return err
}

// breakAfter sends some bytes of the range that was asked for, and drops the connection.
func breakAfter(count int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		from := 0
		_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Length", fmt.Sprint(len(weights)-from))
		if err == nil {
			w.WriteHeader(http.StatusPartialContent)
		}
		_, _ = io.WriteString(w, weights[from:min(from+count, len(weights))])
	}
}

func TestTheCacheHasTheStandardLayout(t *testing.T) {
	h := newFakeHub(t)
	var last string
	got, err := getWeights(t, model, func(file string, done, total int64) { last = fmt.Sprint(file, " ", done, "/", total) })
	require.NoError(t, err)
	assert.Equal(t, weights, got)
	assert.Equal(t, "model.safetensors 10000/10000", last)

	ref, err := os.ReadFile(h.path("refs", "main"))
	require.NoError(t, err)
	assert.Equal(t, firstCommit, string(ref))
	target, err := os.Readlink(h.path("snapshots", firstCommit, weightsFile))
	require.NoError(t, err)
	assert.Equal(t, "../../blobs/"+weightsHash, target)

	requireWeights(t, pullRequest, shards)
	assert.FileExists(t, h.path("refs", "refs", "pr", "1"))
	assert.FileExists(t, h.path(".no_exist", secondCommit, weightsFile))
}

func TestABranchIsFollowedAndACommitIsNot(t *testing.T) {
	h := newFakeHub(t)
	requireWeights(t, model, weights)
	h.change(func() { h.revisions["main"] = secondCommit })
	repo, err := Open(t.Context(), model, nil)
	require.NoError(t, err)
	assert.Equal(t, secondCommit, repo.Commit)

	h.answer(nil)
	requireWeights(t, model+"@"+firstCommit, weights)
	assert.Empty(t, h.headers(&h.siteSaw, ""))
}

func TestACachedModelNeedsNoServer(t *testing.T) {
	h := newFakeHub(t)
	requireWeights(t, model, weights)
	requireWeights(t, pullRequest, shards)
	require.NoError(t, os.RemoveAll(h.path(".no_exist")))

	h.answer(nil)
	t.Setenv("HF_HUB_OFFLINE", "yes")
	requireWeights(t, model, weights)
	requireWeights(t, pullRequest, shards)
	assert.ErrorContains(t, failure(t, "owner/other"), "owner/other: it is not in the cache, and HF_HUB_OFFLINE")
	assert.Empty(t, h.headers(&h.siteSaw, ""))

	t.Setenv("HF_HUB_OFFLINE", "0")
	h.answer(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	requireWeights(t, model, weights)
	assert.ErrorContains(t, failure(t, "owner/other"), "check the connection")
}

func TestTheTokenGoesOnlyToTheEndpoint(t *testing.T) {
	for _, inFile := range []bool{false, true} {
		h := newFakeHub(t)
		if inFile {
			require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte("made-up\n"), 0o600))
		} else {
			t.Setenv("HF_TOKEN", "made-up")
		}
		requireWeights(t, model, weights)
		assert.Equal(t, []string{"Bearer made-up"}, slices.Compact(h.headers(&h.siteSaw, "Authorization")))
		assert.Equal(t, []string{""}, h.headers(&h.storageSaw, "Authorization"), "the same host, on another port")

		h.answer(nil)
		t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
		requireWeights(t, model, weights)
		assert.Equal(t, []string{""}, slices.Compact(h.headers(&h.siteSaw, "Authorization")))
	}
}

func TestABrokenTransferGoesOnForAsLongAsItAdvances(t *testing.T) {
	h := newFakeHub(t)
	h.onStorage(breakAfter(1400))
	requireWeights(t, model, weights)
	assert.Equal(t,
		[]string{"", "bytes=1400-", "bytes=2800-", "bytes=4200-", "bytes=5600-", "bytes=7000-", "bytes=8400-", "bytes=9800-"},
		h.headers(&h.storageSaw, "Range"))
}

func TestAnInterruptedDownloadResumes(t *testing.T) {
	h := newFakeHub(t)
	h.onStorage(breakAfter(3000))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	repo, err := Open(ctx, model, func(_ string, done, _ int64) {
		if done == 3000 {
			cancel()
		}
	})
	require.NoError(t, err)
	_, err = repo.Weights(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.NoFileExists(t, h.path("blobs", weightsHash))

	h.answer(nil)
	requireWeights(t, model, weights)
	assert.Equal(t, []string{"bytes=3000-"}, h.headers(&h.storageSaw, "Range"))
}

func TestAnUnusablePartIsDownloadedAgain(t *testing.T) {
	for name, part := range map[string]string{"wrong": "wrong", "too long": weights + "!", "no ranges": weights[:50]} {
		t.Run(name, func(t *testing.T) {
			h := newFakeHub(t)
			require.NoError(t, writeFile(h.path("blobs", weightsHash+".incomplete"), part))
			if name == "no ranges" {
				h.onStorage(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, weights) })
			}
			requireWeights(t, model, weights)
		})
	}
}

func TestBusyServersAreAskedAgainButNotForever(t *testing.T) {
	h := newFakeHub(t)
	statuses := []int{503, 429, 0, 0, 500, 408}
	h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
		if len(statuses) == 0 {
			return false
		}
		status := statuses[0]
		if statuses = statuses[1:]; status != 0 {
			w.WriteHeader(status)
		}
		return status != 0
	})
	requireWeights(t, model, weights)

	h.onStorage(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	assert.ErrorContains(t, failure(t, pullRequest), "502 Bad Gateway; check the connection and try again")
	assert.Len(t, h.headers(&h.storageSaw, ""), download.Attempts)
}

func TestASilentServerIsGivenUp(t *testing.T) {
	h := newFakeHub(t)
	repo, err := Open(t.Context(), model, nil)
	require.NoError(t, err)
	repo.client.stallLimit = 20 * time.Millisecond
	h.onStorage(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err = repo.Weights(t.Context())
	assert.ErrorContains(t, err, "the server sent nothing for 20ms")
}

func TestDamageIsNeverUsed(t *testing.T) {
	h := newFakeHub(t)
	h.onStorage(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("x", 2*len(weights)))
	})
	assert.ErrorContains(t, failure(t, model), `"model.safetensors" arrived damaged`)
	blobs, err := filepath.Glob(h.path("blobs", weightsHash+"*"))
	require.NoError(t, err)
	assert.Empty(t, blobs)

	h.answer(nil)
	requireWeights(t, model, weights)
	require.NoError(t, os.WriteFile(h.path("blobs", weightsHash), []byte("!"+weights[1:]), 0o600))
	t.Setenv("HF_HUB_OFFLINE", "1")
	assert.ErrorContains(t, failure(t, model), "model.safetensors is damaged")
	t.Setenv("HF_HUB_OFFLINE", "")
	requireWeights(t, model, weights)
}

func TestConcurrentCallersShareOneTransfer(t *testing.T) {
	h := newFakeHub(t)
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			got, err := getWeights(t, model, nil)
			assert.NoError(t, err)
			assert.Equal(t, weights, got)
		})
	}
	callers.Wait()
	assert.Len(t, h.headers(&h.storageSaw, ""), 1)
}

func TestFailuresSayWhatToDo(t *testing.T) {
	h := newFakeHub(t)
	for source, want := range map[string]string{
		"owner/unknown":         "shows no such model; check the spelling of owner/name, and if the model is private, set HF_TOKEN",
		model + "@v9":           "owner/model@v9: the model has no such revision",
		model + "@":             `"" is not a revision`,
		model + "@../../x":      "is not a revision",
		"./no/folder":           "neither a folder nor a Hugging Face name",
		"owner--model":          "neither a folder nor a Hugging Face name",
		h.site.URL + "/owner/m": "neither a folder nor a Hugging Face name",
		"hub.go":                "hub.go is a file; give the folder",
	} {
		assert.ErrorContains(t, failure(t, source), want)
	}
	for want, serve := range map[string]func(http.ResponseWriter){
		"gated: accept its terms at " + h.site.URL + "/owner/model, and set HF_TOKEN": func(w http.ResponseWriter) {
			refuse(w, http.StatusUnauthorized, "GatedRepo")
		},
		"shows no such model":      func(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "") },
		"answered 403 Forbidden":   func(w http.ResponseWriter) { refuse(w, http.StatusForbidden, "") },
		"a login page may have an": func(w http.ResponseWriter) { _, _ = io.WriteString(w, "<html>") },
		"gave no commit, hash": func(w http.ResponseWriter) {
			w.Header().Set("X-Repo-Commit", firstCommit)
			w.Header().Set("ETag", `"../../elsewhere"`)
			w.Header().Set("Content-Length", "0")
		},
	} {
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool { serve(w); return true })
		assert.ErrorContains(t, failure(t, model), want)
	}

	h.answer(nil)
	h.change(func() {
		h.commits[firstCommit] = map[string]string{ConfigFile: "{}", "pytorch_model.bin": "pickle"}
		h.commits[secondCommit][indexFile] = `{"weight_map": {"x": "../a.safetensors"}}`
	})
	assert.ErrorContains(t, failure(t, model), "a pickle such as pytorch_model.bin is never read")
	assert.ErrorContains(t, failure(t, pullRequest), "which lies outside it")

	t.Setenv("HF_HUB_CACHE", filepath.Join(h.path("refs", "main"), "below a file"))
	assert.ErrorContains(t, failure(t, model), "set HF_HUB_CACHE to a writable folder")
}

func TestTheCacheIsWherePythonLooks(t *testing.T) {
	variables := []struct{ name, value, want string }{
		{"HOME", "/h", "/h/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/x", "/x/huggingface/hub"},
		{"HF_HOME", "~/hf", "/h/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "/old", "/old"},
		{"HF_HUB_CACHE", "/new", "/new"},
	}
	for _, v := range variables {
		t.Setenv(v.name, "")
	}
	for _, v := range variables {
		t.Setenv(v.name, v.value)
		dir, err := cacheDir()
		require.NoError(t, err)
		assert.Equal(t, v.want, dir)
	}
}

func TestARateLimitIsWaitedOutOrNamed(t *testing.T) {
	h := newFakeHub(t)
	limit := func(seconds int) {
		h.answer(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("RateLimit", fmt.Sprint(`"resolvers";r=0;t=`, seconds))
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		})
	}
	limit(290)
	var notice string
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Open(download.WithNotice(ctx, func(line string) { notice = line; cancel() }), model, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Contains(t, notice, "waiting for 4m50s")

	limit(3600)
	assert.ErrorContains(t, failure(t, model), "limits the rate of requests: the server answered 429 Too Many Requests; try again in 1h")
	assert.Len(t, h.headers(&h.siteSaw, ""), 1)
}

func TestAnExpiredTokenIsNamedOnlyWhereOneIsNeeded(t *testing.T) {
	h := newFakeHub(t)
	t.Setenv("HF_TOKEN", "made-up")
	h.answer(func(w http.ResponseWriter, r *http.Request) bool {
		sent := r.Header.Get("Authorization") != ""
		if sent {
			w.Header().Set("X-Error-Message", "User Access Token laptop is expired")
			w.WriteHeader(http.StatusUnauthorized)
		}
		return sent
	})
	requireWeights(t, pullRequest, shards)
	assert.ErrorContains(t, failure(t, "owner/private"), `refuses your token ("User Access Token laptop is expired")`)
}

func TestAFailedUpdateLeavesTheOldModelUsableOffline(t *testing.T) {
	h := newFakeHub(t)
	offline := func(want string) {
		t.Setenv("HF_HUB_OFFLINE", "1")
		requireWeights(t, model, want)
		t.Setenv("HF_HUB_OFFLINE", "")
	}
	requireWeights(t, model, weights)
	h.change(func() { h.revisions["main"] = secondCommit })
	h.answer(func(w http.ResponseWriter, r *http.Request) bool {
		last := strings.HasSuffix(r.URL.Path, "c.safetensors")
		if last {
			w.WriteHeader(http.StatusBadGateway)
		}
		return last
	})
	require.Error(t, failure(t, model))
	require.Error(t, failure(t, model))
	offline(weights)

	h.answer(nil)
	requireWeights(t, model, shards)
	offline(shards)
}

func TestAnOptionalFileIsAbsentOnlyIfTheModelIsKnownToBeWhole(t *testing.T) {
	h := newFakeHub(t)
	read := func(source string) ([]byte, error) {
		repo, err := Open(t.Context(), source, nil)
		require.NoError(t, err)
		return repo.ReadOptional(t.Context(), "modules.json")
	}
	requireWeights(t, model, weights)
	h.answer(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	for _, source := range []string{model, model + "@" + firstCommit} {
		text, err := read(source)
		assert.NoError(t, err)
		assert.Nil(t, text)
	}
	_, err := read(model + "@" + secondCommit)
	assert.ErrorContains(t, err, "check the connection")
}
