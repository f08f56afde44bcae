package tf_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphtrain/graphtrain/internal/tensor/dtype"
	"github.com/graphtrain/graphtrain/internal/testkit/tftest"
	"github.com/graphtrain/graphtrain/internal/tf"
)

const childVar = "TF_BINDING_TEST_CHILD"

// A process loads only once, so tests of loading run this binary again.
func TestMain(m *testing.M) {
	mode := os.Getenv(childVar)
	if mode == "" {
		os.Exit(m.Run())
	}
	tf.SetVerbose(mode == "verbose")
	g := tf.NewGraph()
	op, err := g.Add(tf.OpSpec{Type: "NoOp", Name: "nothing"})
	if err == nil {
		s, _ := tf.NewSession(g, nil)
		_, err = s.Run(tf.Call{Targets: []tf.Operation{op}})
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Print("oneDNN=", os.Getenv("TF_ENABLE_ONEDNN_OPTS"), " ", os.Getenv("TF_XLA_FLAGS"))
}

func runChild(t *testing.T, status int, env ...string) string {
	t.Helper()
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), childVar+"=quiet", "TF_CPP_MIN_LOG_LEVEL=", "TF_ENABLE_ONEDNN_OPTS=", "TF_XLA_FLAGS=")
	child.Env = append(child.Env, env...)
	output, _ := child.CombinedOutput()
	require.Equal(t, status, child.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

func TestLoggingAndEnvironment(t *testing.T) {
	tftest.Load(t)
	assert.Equal(t, "oneDNN=1 --tf_xla_enable_lazy_compilation=false", runChild(t, 0), "nothing but our own output")
	assert.Contains(t, runChild(t, 0, childVar+"=verbose"), "mlir_graph_optimization_pass")

	// TensorFlow logs an error of its own about this setting, and goes on.
	output := runChild(t, 0, "TF_ENABLE_ONEDNN_OPTS=0", "TF_SYNC_ON_FINISH=perhaps", "TF_XLA_FLAGS=--tf_xla_auto_jit=0")
	assert.Contains(t, output, "TF_SYNC_ON_FINISH")
	assert.Contains(t, output, "oneDNN=0 --tf_xla_auto_jit=0 --tf_xla_enable_lazy_compilation=false")
}

func TestUnusableLibrariesAreExplained(t *testing.T) {
	tftest.Load(t)
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
		return filepath.Join(dir, name)
	}
	compile := func(name, source string) string {
		path := filepath.Join(dir, name+".so")
		output, err := exec.Command("cc", "-shared", "-fPIC", "-o", path, write(name+".c", []byte(source))).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return path
	}
	library, err := os.Open(tf.Path())
	require.NoError(t, err)
	defer library.Close()
	start, err := io.ReadAll(io.LimitReader(library, 1<<20))
	require.NoError(t, err)

	for path, want := range map[string]string{
		filepath.Join(dir, "missing.so"): "no such file",
		dir:                              "is a directory",
		write("cut.so", start):           "cut short",
		write("page.so", []byte(strings.Repeat("<html>", 99))):            "cannot load",
		compile("other", `int other;`):                                    "is not libtensorflow",
		compile("old", `char* TF_Version(void) { return "2.9.3"; }`):      "is TensorFlow 2.9.3, but 2.18 or later is needed",
		compile("partial", `char* TF_Version(void) { return "2.18.0"; }`): "has no TF_GetAllOpList",
	} {
		output := runChild(t, 1, "GRAPHTRAIN_LIBTENSORFLOW="+path)
		for _, part := range []string{want, path, "train setup"} {
			assert.Contains(t, output, part)
		}
	}
}

// includeFlags finds the headers beside the library. Conda and Google's archives both put them
// in include/, but some of Google's leave those of TSL and XLA under include/external/.
func includeFlags(t *testing.T) []string {
	tftest.Load(t)
	include := filepath.Join(filepath.Dir(tf.Path()), "..", "include")
	require.FileExists(t, filepath.Join(include, "tensorflow", "c", "c_api.h"), "`train setup` installs a library with its headers")
	return []string{"-I.", "-I" + include, "-I" + include + "/external/local_tsl", "-I" + include + "/external/local_xla"}
}

func TestDeclarationsMatchTheInstalledHeaders(t *testing.T) {
	constants := `#include "testdata/prototypes.c"` + "\n"
	for name, value := range map[string]int{
		"TF_FLOAT": int(dtype.Float32), "TF_DOUBLE": int(dtype.Float64), "TF_INT32": int(dtype.Int32),
		"TF_UINT8": int(dtype.Uint8), "TF_STRING": int(dtype.String), "TF_INT64": int(dtype.Int64),
		"TF_BOOL": int(dtype.Bool), "TF_BFLOAT16": int(dtype.BFloat16), "TF_HALF": int(dtype.Float16),
		"TF_RESOURCE": int(dtype.Resource), "TF_UINT64": int(dtype.Uint64),
	} {
		constants += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", name, value)
	}
	for code := tf.OK; code <= tf.Unauthenticated; code++ {
		name := "TF_" + strings.ToUpper(strings.ReplaceAll(code.String(), " ", "_"))
		constants += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", name, int(code))
	}
	compile := func(flags ...string) (string, error) {
		cc := exec.Command("cc", slices.Concat(flags, includeFlags(t), []string{"-fsyntax-only", "-xc", "-"})...)
		cc.Stdin = strings.NewReader(constants)
		output, err := cc.CombinedOutput()
		return string(output), err
	}
	output, err := compile()
	require.NoError(t, err, output)
	output, _ = compile("-DWRONG_PROTOTYPE")
	assert.Contains(t, output, "TF_Dim differs")
}

func TestLibraryFacts(t *testing.T) {
	tftest.Load(t)
	assert.Regexp(t, `^2\.\d+\.\d+`, tf.Version())
	assert.True(t, tf.Symbol("TF_RegisterKernelBuilder") != nil)
	assert.True(t, tf.Symbol("TF_NoSuchFunction") == nil)

	ops, err := tf.OpList()
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(ops), "FusedBatchNormV3"))
	kernels, err := tf.KernelsForOp("MatMul")
	require.NoError(t, err)
	assert.Contains(t, string(kernels), "CPU")
	kernels, err = tf.KernelsForOp("NoSuchOp")
	require.NoError(t, err)
	assert.Empty(t, kernels)

	devices, err := tf.Devices()
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(devices, func(d tf.Device) bool {
		return d.Type == "CPU" && strings.HasSuffix(d.Name, "CPU:0") && d.Memory > 0
	}), "%v", devices)
}
