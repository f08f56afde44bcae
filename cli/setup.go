package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/internal/setting"
	"github.com/graphtrain/graphtrain/internal/tf/libtf"
)

func newSetupCommand() *cobra.Command {
	var options libtf.Options
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Install libtensorflow",
		Long: `Install libtensorflow in the cache directory, without root, and print the library's path.

It comes from TensorFlow's Python wheel if pip or uv is on the PATH, from conda-forge (2.19.1) if
micromamba, mamba or conda is, and otherwise from Google's archive (2.18.0). Wheels and archives are
checked against their SHA-256, and Python is not needed afterwards. The build set up last is the one used.`,
		Example: `  train setup
  train setup --gpu
  train setup --tf-version 2.18
  train setup --wheel tensorflow_cpu-*.whl
  export GRAPHTRAIN_LIBTENSORFLOW=$(train setup --dir /scratch/libtensorflow)`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runSetup(cmd, options) },
	}
	flags, versions := cmd.Flags(), libtf.Versions()
	flags.BoolVar(&options.GPU, "gpu", false, "install the CUDA build, with the CUDA libraries")
	flags.StringVar(&options.Dir, "dir", "", "install under `DIR` instead of the cache")
	flags.StringVar(&options.Version, "tf-version", "",
		fmt.Sprintf("TensorFlow `VERSION`: %s to %s (default: the newest available)", versions[0], versions[len(versions)-1]))
	flags.StringVar(&options.Route, "from", "", "`ROUTE` to install by: pip, conda or archive (default: the first that this machine has)")
	flags.StringVar(&options.Wheel, "wheel", "", "unpack the TensorFlow wheel in `FILE` instead of fetching one")
	flags.StringVar(&options.Mirror, "mirror", "", "base `URL` of a copy of Google's archives")
	flags.BoolVar(&options.Force, "force", false, "install again even if already installed")
	for flag, values := range map[string][]string{"from": {libtf.Pip, libtf.Conda, libtf.Archive}, "tf-version": versions} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
	}
	return cmd
}

func runSetup(cmd *cobra.Command, options libtf.Options) error {
	switch {
	case options.Mirror != "" && options.Route == libtf.Conda:
		return setting.Usagef("--mirror is for --from archive; conda takes its mirrors from .condarc")
	case options.Mirror != "" && options.Route == libtf.Pip:
		return setting.Usagef("--mirror is for --from archive; pip and uv take their own settings, such as PIP_INDEX_URL")
	case options.Wheel != "" && (options.Mirror != "" || options.Route != "" && options.Route != libtf.Pip):
		return setting.Usagef("--wheel names the source itself, so leave out --from and --mirror")
	}
	stderr := cmd.ErrOrStderr()
	options.Say = func(message string) { fmt.Fprintln(stderr, message) }
	options.Progress = reportTenths(stderr)
	path, err := libtf.Install(cmd.Context(), options)
	if errors.Is(err, libtf.ErrNoSuchBuild) {
		return setting.Usagef("%w", err)
	} else if err != nil {
		return err
	}
	switch chosen := os.Getenv(libtf.EnvVar); {
	case chosen != "" && !isSameLibrary(chosen, path):
		fmt.Fprintf(stderr, "%s is set to %s, which will be used instead until you change it\n", libtf.EnvVar, chosen)
	case chosen == "" && options.Dir != "":
		fmt.Fprintf(stderr, "to use this library, set %s to its path\n", libtf.EnvVar)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), path)
	return err
}

func isSameLibrary(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// reportTenths writes a line for each tenth of a download, which suits terminals and build logs alike.
func reportTenths(w io.Writer) func(done, total int64) {
	var reported int64
	return func(done, total int64) {
		if total > 0 && done*10/total > reported {
			reported = done * 10 / total
			fmt.Fprintf(w, "downloaded %d%% of %.0f MB\n", reported*10, float64(total)/1e6)
		}
	}
}
