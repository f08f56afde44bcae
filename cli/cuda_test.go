//go:build cuda

package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/graphbuild/opt"
	"github.com/graphtrain/graphtrain/internal/graph/program"
	"github.com/graphtrain/graphtrain/internal/machine"
	"github.com/graphtrain/graphtrain/internal/testkit/gpucheck"
	"github.com/graphtrain/graphtrain/internal/testkit/photos"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/models"
	"github.com/graphtrain/graphtrain/pretrained"
)

// kindsOfData gives the flags for each kind. Every model must take at least one.
func kindsOfData(t *testing.T) [][]string {
	write := func(name, header string, line func(i int) string) string {
		path, lines := filepath.Join(t.TempDir(), name), []string{header}
		for i := range 300 {
			lines = append(lines, line(i))
		}
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o666))
		return path
	}
	table := write("table.csv", "size,colour,shop,price,sold", func(i int) string {
		return fmt.Sprintf("%d.5,c%d,s%d,%d.25,%c", i*7%101, i%3, i%97, i*13%211, "yn"[i%2])
	})
	sentence := func(i int) string {
		return fmt.Sprintf("the card of customer %d was lost on day %d of the trip", i, i%9)
	}
	tickets := write("tickets.csv", "text,topic", func(i int) string { return fmt.Sprintf("%s,t%d", sentence(i), i%3) })
	pictures := photos.RedAndBlue(t, 20)
	return [][]string{
		{"--data", pictures, "--image-size", "96"}, // large enough to be uploaded ahead
		{"--data", pictures},
		{"--data", table, "--label", "sold"},
		{"--data", table, "--label", "price"},
		{"--data", write("series.csv", "step,label", func(i int) string { return fmt.Sprintf("%d,%d", i, i%7) }), "--horizon", "3"},
		{"--data", tickets, "--label", "topic"},
		{"--data", write("notes.txt", "Notes", sentence)},
	}
}

// Each command runs until it would load its model, so a model gets its data, options and frozen parts as a user's would.
func TestCUDAHasAKernelForEveryOpOfEveryModel(t *testing.T) {
	kinds, seen, usual := kindsOfData(t), map[string]bool{}, machine.Inspect
	defer func() { machine.Inspect = usual }()
	mostRewritten := []machine.Setup{{Precision: "float16", Deterministic: true, Devices: 2}}
	// check tries the setups on the first data that the model takes, and one setup on the others.
	check := func(t *testing.T, kinds [][]string, setups []machine.Setup, flags ...string) error {
		var refusals []error
		for _, kind := range kinds {
			reached := false
			machine.Inspect = func(model *program.Model) error {
				assert.NoError(t, gpucheck.CheckKernels(model, seen, setups...), "%v %v", flags, kind)
				reached, setups = true, mostRewritten
				return errors.New("that is far enough")
			}
			_, _, stderr := executeApp(t, models.All(), slices.Concat(flags, kind, []string{"--logdir", t.TempDir()})...)
			if !reached {
				refusals = append(refusals, errors.New(stderr))
			}
		}
		if len(refusals) < len(kinds) {
			return nil
		}
		return fmt.Errorf("%v takes none of kindsOfData: %w", flags, errors.Join(refusals...))
	}

	for _, d := range models.All() {
		t.Run(d.Name, func(t *testing.T) { assert.NoError(t, check(t, kinds, gpucheck.Setups(), "--model", d.Name)) })
	}
	flag, _, optimizers := opt.Options()[0].Flag()
	for _, name := range regexp.MustCompile(`, | or `).Split(optimizers, -1) {
		assert.NoError(t, check(t, kinds[:1], gpucheck.Setups(), "--model", "cnn", "--"+flag, name,
			"--weight-decay", "0.1", "--ema", "0.9", "--clip-norm", "1"))
	}
	configs, err := filepath.Glob("../pretrained/testdata/*/config.json")
	require.NoError(t, err)
	ofText, err := filepath.Glob("../pretrained/testdata/text/*/config.json")
	require.NoError(t, err)
	configs = append(configs, ofText...)
	families := map[string]bool{}
	for _, config := range configs {
		dir := filepath.Dir(config)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			m, err := pretrained.Open(t.Context(), dir)
			require.NoError(t, err)
			families[m.Family()] = true
			assert.NoError(t, check(t, kinds[1:], gpucheck.Setups(), "--pretrained", dir, "--tune", "all"))
			for _, tune := range []string{"head", "lora"} { // not every family has these
				_ = check(t, kinds[1:], mostRewritten, "--pretrained", dir, "--tune", tune)
			}
		})
	}
	for _, family := range append(models.Families(), models.TextFamilies()...) {
		assert.Contains(t, families, family.Name, "pretrained/testdata needs a model of each family")
	}
	t.Logf("TensorFlow %s: %d models and %d pretrained families place %d kinds of op on a GPU",
		tf.Version(), len(models.All()), len(families), len(seen))
}
