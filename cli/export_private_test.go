package cli

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/models"
)

func TestAnExportHasNoPathOrAddressAndNamesTheColumnsThatItCarries(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "private-folder")
	require.NoError(t, os.Mkdir(dir, 0o777))
	t.Chdir(dir)
	writeRows(t, "contacts.csv", "contact,town,age,plan", 200, func(i int, random *rand.Rand) string {
		return fmt.Sprintf("person%d@example.org,%s,%d.5,%s",
			i%20, []string{"Bern", "Graz"}[random.IntN(2)], random.IntN(60), []string{"free", "paid"}[random.IntN(2)])
	})
	printedBy(t, "--data", filepath.Join(dir, "contacts.csv"), "--label", "plan", "--logdir", filepath.Join(dir, "run"), "--max-steps", "1")
	status, _, notes := executeApp(t, models.All(), "export", filepath.Join(dir, "run"), "--out", filepath.Join(dir, "export"))
	require.Zero(t, status, notes)
	assert.Contains(t, notes, "the export lists every value of these columns: town, plan\n")
	assert.Contains(t, notes, "the export holds the least, the greatest and some other values of these columns: age\n")

	about := parsedAs[struct{ Carries map[string][]string }](t, textOf(t, "export/1/assets.extra/graphtrain.json"))
	assert.Equal(t, map[string][]string{"categories": {"town", "plan"}, "quantiles": {"age"}}, about.Carries)
	require.NoError(t, filepath.WalkDir("export", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			assert.NotRegexp(t, `private-folder|contacts\.csv|example\.org|\.go:`, textOf(t, path), path)
		}
		return err
	}))
}
