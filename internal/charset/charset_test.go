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
		assert.Equal(t, "é€", string(Decode([]byte(raw))), "%q", raw)
	}
}

func TestUnmarkedText(t *testing.T) {
	assert.Equal(t, "é€", string(Cell([]byte("\xe9\x80"))))
	assert.Equal(t, "é€", string(Cell([]byte("é€"))))
}
