package data

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parquetAsCSV is the table of testdata/data/generate_parquet.py.
const parquetAsCSV = `small,large,double,single,half,money,flag,town,zip,day,moment,clock,tags,label
-3,4000000000,1.234,0.1,0.5,-1.25,true,Köln,02134,2024-02-29,2024-01-31 17:30,09:15,"[""a"",""b""]",yes
0,1,,2,-3,1000,false,Bern,10001,1950-01-01,1969-07-20 20:17:40.5,23:59:59,[],no
,2,1e20,,,,,,00501,2020-05-05,,00:00,,no
100,3,-1e-7,1.125,1024,0.01,true,"a,b",10001,,2024-06-01,12:00,"[""c""]",yes
`

func TestParquetGivesWhatCSVGives(t *testing.T) {
	want := open(t, writeFile(t, "t.csv", parquetAsCSV), Options{EvalSplit: -1}).Train
	for _, name := range []string{"snappy", "zstd", "spark", "lz4"} {
		path := writeFile(t, "no-extension", fixture(t, "parquet/"+name+".parquet"))
		set := open(t, path, Options{EvalSplit: -1})
		assert.Equal(t, want.Schema(), set.Train.Schema(), name)
		assert.Equal(t, all(t, want, "features"), all(t, set.Train, "features"), name)
		assert.Equal(t, all(t, want, "label"), all(t, set.Train, "label"), name)
		assert.Equal(t, all(t, want, "features"), all(t, openInputs(t, want.Schema(), path), "features"), name)
	}
}

func TestParquetKeepsTheClockOfPandasTimeZones(t *testing.T) {
	want := whole(t, fixtures+"parquet/zones.csv", Options{}).Train
	assert.Equal(t, all(t, want, "features"), all(t, openInputs(t, want.Schema(), fixtures+"parquet/zones.parquet"), "features"))
}

func TestAFolderOfParquetFilesHasSplits(t *testing.T) {
	file := fixture(t, "parquet/snappy.parquet")
	set := open(t, files{"train-0.parquet": file, "train-1.parquet": file, "test.parquet": file, "_SUCCESS": ""}.write(t), Options{})
	assert.Equal(t, []int{8, 4}, []int{set.Train.Len(), set.Eval.Len()})
}

func TestDamagedParquetIsNamedAndNeverPanics(t *testing.T) {
	whole := fixture(t, "parquet/snappy.parquet")
	_, err := Open(t.Context(), writeFile(t, "cut.parquet", whole[:len(whole)/2]), Options{})
	require.ErrorContains(t, err, "cut.parquet: the Parquet file is cut short or damaged")

	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for i := range 400 {
		damaged := []byte([]string{whole, fixture(t, "parquet/lz4.parquet"), fixture(t, "parquet/nested.parquet")}[i%3])
		damaged[random.IntN(len(damaged))] = byte(random.IntN(256))
		set, err := Open(t.Context(), writeFile(t, "t.parquet", string(damaged)), Options{EvalSplit: -1})
		if err != nil {
			refused++
			require.ErrorContains(t, err, "t.parquet")
		} else {
			require.NoError(t, set.Close())
		}
	}
	assert.Greater(t, refused, 50)
}
