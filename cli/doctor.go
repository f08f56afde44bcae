package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/graphtrain/graphtrain/internal/download"
	"github.com/graphtrain/graphtrain/internal/graph/passes"
	"github.com/graphtrain/graphtrain/internal/kernels"
	"github.com/graphtrain/graphtrain/internal/pb"
	"github.com/graphtrain/graphtrain/internal/tf"
)

func newDoctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Report the library, devices and kernels in use",
		Long: `Load libtensorflow and report its file, its version, the devices and the kernels in use.
For a CUDA build, open each CUDA library, and name what is missing.
If it cannot be loaded, list the places tried and exit with status 1.`,
		Example: `  train doctor
  train doctor --verbose   # with TensorFlow's own log`,
		Args: cobra.NoArgs,
		RunE: runDoctor,
	}
}

func runDoctor(cmd *cobra.Command, _ []string) error {
	devices, err := tf.Devices()
	if err != nil {
		return err
	}
	gpuBuild, err := libraryHasGPUKernels()
	if err != nil {
		return err
	}
	cache, err := download.CacheDir()
	if err != nil {
		cache = err.Error()
	}

	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	row := func(name, value string) { fmt.Fprintf(table, "%s\t%s\n", name, value) }
	row("library", tf.Path())
	row("version", tf.Version())
	for _, device := range devices {
		_, name, _ := strings.Cut(device.Name, "/device:")
		if device.Type == "CPU" {
			row("device", fmt.Sprintf("%s, %d cores, %s/%s", name, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH))
		} else {
			row("device", fmt.Sprintf("%s, %.1f GiB", name, float64(device.Memory)/(1<<30)))
		}
	}
	if gpuBuild {
		for _, line := range describeCUDA(tf.CUDAFiles()) {
			row("cuda", line)
		}
		if err := tf.CheckCards(); err != nil {
			row("gpu", err.Error())
		}
	}
	if !slices.ContainsFunc(devices, func(d tf.Device) bool { return d.Type == "GPU" }) {
		if gpuBuild {
			row("gpu", "none: "+tf.WhyNoGPU())
		} else {
			row("gpu", "none: this library is built for the CPU only (see `train setup --gpu`)")
		}
	}
	row("oneDNN", describeOneDNN())
	row("kernels", kernels.Describe())
	row("cache", cache)
	return table.Flush()
}

// describeCUDA has a line for each file that is missing, or one for all.
func describeCUDA(files []tf.CUDAFile) (lines []string) {
	var dirs []string
	for _, file := range files {
		switch {
		case file.Err != nil && file.Required:
			lines = append(lines, fmt.Sprintf("%s is missing: %v", file.Name, file.Err))
		case file.Err != nil:
			lines = append(lines, fmt.Sprintf("%s is missing, which training does without: %v", file.Name, file.Err))
		case !strings.Contains(file.Name, ".so"): // the compiler's files lie apart from the libraries
		case file.Path == "":
			dirs = append(dirs, "the system")
		default:
			dir, _ := filepath.EvalSymlinks(filepath.Dir(file.Path))
			dirs = append(dirs, dir)
		}
	}
	if lines != nil {
		return lines
	}
	from := strings.Join(slices.Compact(slices.Sorted(slices.Values(dirs))), " and ")
	return []string{fmt.Sprintf("complete: ptxas, libdevice and all %d libraries, from %s", len(dirs), from)}
}

func libraryHasGPUKernels() (bool, error) {
	list, err := passes.Kernels("Conv2D")
	return slices.ContainsFunc(list, func(k *pb.KernelDef) bool { return k.GetDeviceType() == "GPU" }), err
}

func describeOneDNN() string {
	if list, err := passes.Kernels("_MklNativeConv2D"); err != nil || len(list) == 0 {
		return "not in this library"
	}
	if setting := strings.ToLower(os.Getenv("TF_ENABLE_ONEDNN_OPTS")); setting == "0" || setting == "false" {
		return "off, by TF_ENABLE_ONEDNN_OPTS"
	}
	return "on"
}
