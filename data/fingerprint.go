package data

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/graphtrain/graphtrain/internal/store"
	"github.com/graphtrain/graphtrain/internal/tensor"
)

// fingerprintSamples is how many examples of a user's own source are read for its fingerprint.
const fingerprintSamples = 256

// Fingerprint identifies a source's contents, wherever its files are kept. It guards against mistakes, not forgery.
//
// A source of your own is identified by its length, its schema and 256 evenly spaced examples, or
// by the result of its own Fingerprint() string method if it has one.
func Fingerprint(source Source) (string, error) {
	if source == nil {
		return "", errors.New("there is no data source")
	}
	schema := source.Schema()
	if err := tensor.CheckSchema(schema); err != nil {
		return "", err
	}
	sum := sha256.New()
	sum.Write(fmt.Appendf(nil, "%d %q", source.Len(), schema.Classes))
	for _, f := range schema.Fields {
		sum.Write(fmt.Appendf(nil, " %q %v %v", f.Name, f.DType, f.Shape))
	}
	if p := schema.Preprocessing; p != nil {
		sum.Write(fmt.Appendf(nil, " %d %t %q %d %t %v %v", p.Resize, p.Squash, p.Filter, p.Size, p.RoundToEven, p.Mean, p.Std))
	}
	if own, ok := source.(interface{ Fingerprint() string }); ok {
		sum.Write([]byte(own.Fingerprint()))
	} else if b := asBuiltin(source); b != nil {
		contents, err := b.Digest()
		if err != nil {
			return "", err
		}
		sum.Write(contents)
	} else {
		r := newReader(source, schema)
		for i := range schema.Fields {
			r.allocate(i)
		}
		var digest store.Digest
		samples := min(source.Len(), fingerprintSamples)
		for i := range samples {
			if err := r.read(i * (source.Len() - 1) / max(samples-1, 1)); err != nil {
				return "", err
			}
			for field, memory := range r.memory {
				if digest.Add(memory); tensor.IsRagged(schema.Fields[field]) {
					digest.Add(fmt.Append(nil, len(memory)))
				}
			}
		}
		sum.Write(digest.Sum())
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}

// Identity is like Fingerprint, but for data from files it does not depend on how the examples are prepared for a model.
func Identity(source Source) (string, error) {
	b := asBuiltin(source)
	if b == nil {
		return Fingerprint(source)
	}
	contents, err := b.Digest()
	sum := sha256.Sum256(contents)
	return hex.EncodeToString(sum[:16]), err
}
