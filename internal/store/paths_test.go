package store

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPathsComeBackAsTheyWereAppended(t *testing.T) {
	want := []string{"a.png", "b.png", "./c.png", "/d", "x/1.jpg", "x/2.jpg", "x/y/3.jpg", "x/4.jpg", "x//5.jpg", "x/", "", "é/\xff\n"}
	for i := range maxRun + 3 {
		want = append(want, "many/"+strconv.Itoa(i))
	}
	paths := PathsOf(want[:5])
	paths.Append()
	paths.Append(want[5:]...)

	got := make([]string, paths.Len())
	for i := range got {
		got[i] = paths.At(i)
	}
	require.Equal(t, want, got)
}
