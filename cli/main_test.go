package cli

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	gb "github.com/graphtrain/graphtrain/graphbuild"
	"github.com/graphtrain/graphtrain/graphbuild/nn"
	"github.com/graphtrain/graphtrain/internal/tf"
	"github.com/graphtrain/graphtrain/models"
)

// TestMain puts three programs on the PATH: train, mine, as a user would write it, and the guide's classifier.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"train":      func() { Main(models.All()...) },
		"mine":       func() { Main(ownModels()...) },
		"classifier": func() { Main(gb.Definition{Name: "classifier", Build: classifier}) },
	})
}

// ownModels share the option "units", with different types.
func ownModels() []gb.Definition {
	units := gb.Option[int]{Name: "units", Default: 3, Usage: "hidden units"}
	bias := gb.Option[bool]{Name: "bias", Usage: "add a bias"}
	return []gb.Definition{
		{Name: "tiny", About: "one hidden layer", Options: []gb.Flag{units, bias}, BatchSize: 2, Flip: true, Shift: 1,
			Build: func(g *gb.Graph) gb.Spec {
				x := nn.Dense{Units: units.Get(g), NoBias: !bias.Get(g)}.Apply("hidden", g.Data("features"))
				return models.Head{Optimizer: models.Recipe(0.1)}.Apply(x)
			}},
		{Name: "stuck", Options: []gb.Flag{gb.Option[string]{Name: "units", Default: "many"}},
			Build: func(*gb.Graph) gb.Spec {
				fmt.Fprintln(os.Stderr, `{"event": "stuck"}`)
				time.Sleep(time.Minute)
				return gb.Spec{}
			}},
	}
}

func TestScripts(t *testing.T) {
	require.NoError(t, tf.Load())
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GRAPHTRAIN_LIBTENSORFLOW", tf.Path())
			return os.WriteFile(env.WorkDir+"/table.csv", twoClassTable(8), 0o666)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exitsWith},
	})
}

// exitsWith is the script command "exits STATUS PROGRAM ARGUMENT...".
func exitsWith(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// twoClassTable has two features, of which the first gives the label away.
func twoClassTable(rows int) []byte {
	table := []byte("a,b,label\n")
	for i := range rows {
		table = fmt.Appendf(table, "%d.%d,%d.5,%s\n", 5*(i%2), i+1, i%7, []string{"cat", "dog"}[i%2])
	}
	return table
}
