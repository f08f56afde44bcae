package cluster

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/graphtrain/graphtrain/internal/charset"
)

const (
	// These keep out passwords and placeholders. 128 random bits in hexadecimal pass.
	minSecretLength, minSecretVariety = 32, 8
	// keyRounds makes each guess slow, in case a secret is long but not random.
	keyRounds = 600_000

	secretFix = "make one with `openssl rand -hex 32`, and set " + secretVar + " to that same value on every worker"
)

// secret holds the key that was made from the variable, for this process's later runs.
var secret struct {
	sync.Mutex
	key []byte
}

// takeKey returns the job's key. It removes the secret from the environment, so that no child process inherits it.
func takeKey() ([]byte, error) {
	secret.Lock()
	defer secret.Unlock()
	text := os.Getenv(secretVar)
	err := os.Unsetenv(secretVar)
	if err == nil && secret.key == nil {
		secret.key, err = keyFrom(text)
	}
	return secret.key, err
}

func keyFrom(text string) ([]byte, error) {
	text = strings.TrimSpace(string(charset.Decode([]byte(text)))) // as it comes from a file
	characters := slices.Sorted(slices.Values([]rune(text)))
	switch {
	case text == "":
		return nil, fmt.Errorf("several workers need a shared secret, so that nobody else can connect to them: %s", secretFix)
	case len(characters) < minSecretLength || len(slices.Compact(characters)) < minSecretVariety:
		return nil, fmt.Errorf("%s is too easy to guess: it needs at least %d random characters; %s", secretVar, minSecretLength, secretFix)
	}
	return pbkdf2.Key(sha256.New, text, []byte("graphtrain workers"), keyRounds, sha256.Size)
}
