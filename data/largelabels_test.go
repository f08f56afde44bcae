package data

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLabelsThatAFloat32CannotTellApartAreRefused(t *testing.T) {
	openWith := func(base float64) error {
		table := "x,label\n"
		for i := range 40 {
			table += fmt.Sprintf("%d,%.1f\n", i%7, base+float64(i)+0.1)
		}
		set, err := Open(t.Context(), files{"t.csv": table}.write(t), Options{Task: "regression"})
		if err == nil {
			err = set.Close()
		}
		return err
	}
	require.ErrorContains(t, openWith(1.7e9), "a float32 would lose their last digits")
	require.NoError(t, openWith(1e6))
}
