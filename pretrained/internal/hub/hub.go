// Package hub finds the files of a pretrained model, in a folder or on Hugging Face.
// Downloads go to the cache that Python's huggingface_hub uses, and follow its environment variables.
package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/graphtrain/graphtrain/internal/download"
)

// ConfigFile describes a model's architecture. Every model has one.
const ConfigFile = "config.json"

const (
	weightsFile = "model.safetensors"
	indexFile   = weightsFile + ".index.json"
	maxTextSize = 64 << 20
)

var (
	validName = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)
	isCommit  = regexp.MustCompile(`^[0-9a-f]{40}$`).MatchString
	isHash    = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`).MatchString
)

// Progress is told how many bytes of a file have been downloaded.
type Progress func(file string, done, total int64)

// Repo is one version of a model's files.
type Repo struct {
	// Name is the model's name without a revision, or the absolute path of a folder.
	Name string
	// Commit is the exact revision. A folder has none.
	Commit string

	client *client // nil for a folder
	cache  cache
	// pending is a branch that has moved to Commit. In the cache it stays where it works offline until the weights are there.
	pending string
	// unreachable is set once the hub has failed to answer.
	unreachable bool
}

// Open takes a folder, or else a name such as "timm/resnet18.a1_in1k" with an optional "@revision".
// It asks the hub which commit that is, and takes the cache's word if there is no answer. progress may be nil.
func Open(ctx context.Context, source string, progress Progress) (*Repo, error) {
	if info, err := os.Stat(source); err == nil {
		if !info.IsDir() {
			return nil, fmt.Errorf("%s is a file; give the folder that holds %s and %s", source, ConfigFile, weightsFile)
		}
		dir, err := filepath.Abs(source)
		return &Repo{Name: dir}, err
	}
	name, revision, hasRevision := strings.Cut(source, "@")
	if !validName.MatchString(name) || strings.Contains(name, "--") || strings.Contains(name, "..") {
		return nil, fmt.Errorf("%q is neither a folder nor a Hugging Face name, such as timm/resnet18.a1_in1k", source)
	}
	if hasRevision && !isPlainPath(revision) {
		return nil, fmt.Errorf("%q is not a revision; put a branch, a tag or a commit after the @", revision)
	}
	client, err := newClient(progress)
	if err != nil {
		return nil, err
	}
	root, err := cacheDir()
	if err != nil {
		return nil, err
	}
	r := &Repo{Name: name, client: client, cache: cache{root, "models--" + strings.ReplaceAll(name, "/", "--")}}
	if r.Commit, err = r.resolve(ctx, cmp.Or(revision, "main")); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return r, nil
}

func isPlainPath(name string) bool { return fs.ValidPath(name) && name != "." }

func (r *Repo) resolve(ctx context.Context, revision string) (string, error) {
	if isCommit(revision) {
		return revision, nil
	}
	cached := r.cache.commit(revision)
	var found metadata
	ask := func() (err error) {
		found, err = r.client.head(ctx, r.Name, revision, ConfigFile)
		return err
	}
	if cached == "" {
		if err := download.Retry(ctx, ask); err != nil {
			return "", r.explain(err, true)
		}
	} else if r.unreachable = ask() != nil; r.unreachable {
		return cached, ctx.Err()
	}
	if found.commit == cached {
		return cached, nil
	}
	// The file goes first, so that a revision in the cache never leads to an empty snapshot.
	if err := r.download(ctx, ConfigFile, found); err != nil {
		return "", err
	}
	if cached != "" && r.hasWeights(cached) && !r.hasWeights(found.commit) {
		r.pending = revision
		return found.commit, nil
	}
	return found.commit, cacheError(r.cache.setCommit(revision, found.commit))
}

// File returns the path of one of the model's files. It downloads what the cache lacks or holds damaged.
// If the model has no such file, the error is fs.ErrNotExist.
func (r *Repo) File(ctx context.Context, file string) (string, error) {
	if !isPlainPath(file) {
		return "", fmt.Errorf("%s names the file %q, which lies outside it", r.Name, file)
	}
	if r.client == nil {
		path := filepath.Join(r.Name, file)
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = fmt.Errorf("%s: %w", r.Name, missingError(file))
		case err == nil && !info.Mode().IsRegular():
			err = fmt.Errorf("%s is not a regular file", path)
		}
		return path, err
	}
	if err := r.fetch(ctx, file); err != nil {
		return "", fmt.Errorf("%s: %w", r.Name, err)
	}
	return r.cache.snapshot(r.Commit, file), nil
}

func (r *Repo) fetch(ctx context.Context, file string) error {
	path := r.cache.snapshot(r.Commit, file)
	damage := checkSnapshot(path)
	if damage == nil {
		return nil
	}
	if exists(r.cache.absence(r.Commit, file)) {
		return missingError(file)
	}
	var found metadata
	err := download.Retry(ctx, func() (err error) {
		found, err = r.client.head(ctx, r.Name, r.Commit, file)
		return err
	})
	if err == nil {
		found.commit = r.Commit
		return r.download(ctx, file, found)
	}
	if !errors.Is(damage, fs.ErrNotExist) {
		return fmt.Errorf("%s is damaged (%w), and must be downloaded again: %s", path, damage, r.explain(err, false).Error())
	}
	if status, ok := errors.AsType[*statusError](err); ok && status.code == "EntryNotFound" {
		_ = writeFile(r.cache.absence(r.Commit, file), "") // only saves a request
	}
	return r.explain(err, file == ConfigFile)
}

// Read returns the contents of a small file, such as a configuration.
func (r *Repo) Read(ctx context.Context, file string) ([]byte, error) {
	path, err := r.File(ctx, file)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxTextSize+1))
	if len(text) > maxTextSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, which no such file is; replace it", path, maxTextSize>>20)
	}
	return text, err
}

// ReadOptional is [Repo.Read] for a file that many models lack, and returns nil for one that is absent.
// Without the hub, a model in the cache is taken to be whole, as Python's clients take it.
func (r *Repo) ReadOptional(ctx context.Context, file string) ([]byte, error) {
	uncached := r.client != nil && !exists(r.cache.snapshot(r.Commit, file))
	if uncached && (r.unreachable || r.client.offline) {
		return nil, nil
	}
	text, err := r.Read(ctx, file)
	if uncached && download.IsTransient(err) && r.hasWeights(r.Commit) {
		r.unreachable, err = true, nil
	}
	if isMissing(err) {
		return nil, nil
	}
	return text, err
}

// hasWeights reports whether the cache holds all the weights of a commit.
func (r *Repo) hasWeights(commit string) bool {
	lacks := func(file string) bool { return !exists(r.cache.snapshot(commit, file)) }
	index, _ := os.ReadFile(r.cache.snapshot(commit, indexFile))
	shards := listShards(index)
	return !lacks(weightsFile) || len(shards) > 0 && !slices.ContainsFunc(shards, lacks)
}

// listShards returns none for a damaged index.
func listShards(text []byte) []string {
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if json.Unmarshal(text, &index) != nil {
		return nil
	}
	return slices.Compact(slices.Sorted(maps.Values(index.Files)))
}

// Weights returns the paths of the model's safetensors files: one, or all its shards. Fetch any other files first.
func (r *Repo) Weights(ctx context.Context) (_ []string, err error) {
	defer func() {
		if err == nil && r.pending != "" {
			err = cacheError(r.cache.setCommit(r.pending, r.Commit))
		}
	}()
	// Cached shards need no request for the single file.
	if r.client == nil || !exists(r.cache.snapshot(r.Commit, indexFile)) || exists(r.cache.snapshot(r.Commit, weightsFile)) {
		path, err := r.File(ctx, weightsFile)
		if err == nil {
			return []string{path}, nil
		}
		if !isMissing(err) {
			return nil, err
		}
	}
	text, err := r.Read(ctx, indexFile)
	if isMissing(err) {
		return nil, fmt.Errorf("%s has no %s, and a pickle such as pytorch_model.bin is never read, as it can run code; "+
			"name a revision that has safetensors, or save the model again with timm or transformers", r.Name, weightsFile)
	}
	if err != nil {
		return nil, err
	}
	paths := listShards(text)
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s: %s is damaged: it has no weight_map from names to files; save the model again", r.Name, indexFile)
	}
	for i, shard := range paths {
		if paths[i], err = r.File(ctx, shard); err != nil {
			return nil, fmt.Errorf("%w; %s lists it as a shard", err, indexFile)
		}
	}
	return paths, nil
}

// missingError names a file that the model does not have.
type missingError string

func (e missingError) Error() string { return fmt.Sprintf("there is no file %q", string(e)) }
func (missingError) Unwrap() error   { return fs.ErrNotExist }

func isMissing(err error) bool {
	_, ok := errors.AsType[missingError](err)
	return ok
}
