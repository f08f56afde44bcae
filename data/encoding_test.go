package data

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuantilesAreThoseOfTheTrainingSplit(t *testing.T) {
	dir := files{
		"train.csv": "x,label\n,0\n" + lines(129, func(i int) string { return fmt.Sprint((128-i)*(128-i), ",", i%2) }),
		"test.csv":  "x,label\n1000000,0\n",
	}.write(t)
	quantiles := open(t, dir, Options{Task: "classification"}).Train.Schema().Columns[0].Quantiles
	require.Len(t, quantiles, 65)
	for i, q := range quantiles {
		assert.EqualValues(t, 4*i*i, q)
	}
}

func TestSampledQuantilesFallInWithNoPeriod(t *testing.T) {
	path := writeFile(t, "t.csv", "x,label\n"+lines(1<<17, func(i int) string { return fmt.Sprint(i%4, ",", i%2) }))
	q := open(t, path, Options{EvalSplit: -1}).Train.Schema().Columns[0].Quantiles
	assert.Equal(t, []float32{0, 0, 1, 2, 3, 3}, []float32{q[0], q[14], q[18], q[46], q[50], q[64]})
}

func TestVeryManyCategoriesBecomeAnIndex(t *testing.T) {
	path := writeFile(t, "t.csv", "shop,x,label\n"+lines(3003, func(i int) string { return fmt.Sprintf("s%04d,7,%d", i%1001, i%2) }))
	schema := open(t, path, Options{EvalSplit: -1}).Train.Schema()
	assert.True(t, schema.Columns[0].Indexed)
	inputs := openInputs(t, schema, writeFile(t, "new.csv", "shop,x\ns0000,1\ns1000,2\nother,3\n"))
	assert.Equal(t, []float32{1, 1, 1001, 2, 0, 3}, all(t, inputs, "features"))
}
