package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePriceFollowsTheAreaAndTheTown(t *testing.T) {
	t.Chdir(t.TempDir())
	price, err := fit(t.Context(), madeUpSales(), home{Area: 100, Town: "Bern"})
	require.NoError(t, err)
	assert.InEpsilon(t, 500_000, price, 0.05)
}
