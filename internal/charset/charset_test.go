package charset

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMarkedTextBecomesUTF8(t *testing.T) {
	for _, raw := range []string{"é€", "\xef\xbb\xbfé€", "\xff\xfe\xe9\x00\xac\x20", "\xfe\xff\x00\xe9\x20\xac"} {
		got, err := io.ReadAll(NewReader(strings.NewReader(raw)))
		require.NoError(t, err)
		assert.Equal(t, "é€", string(got), "%q", raw)
	}
}

func TestUnmarkedText(t *testing.T) {
	for head, mark := range map[string]string{"a\x00b\x00": "\xff\xfe", "\x00a\x00b": "\xfe\xff", "abcd": "", "\x00\x00\x08\x03": ""} {
		assert.Equal(t, mark, string(UTF16Mark([]byte(head))), "%q", head)
	}
	assert.Equal(t, "é€", string(Cell([]byte("\xe9\x80"))))
	assert.Equal(t, "é€", string(Cell([]byte("é€"))))
}
