//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	_ "github.com/graphtrain/graphtrain/internal/pb" // registers the files
)

func TestOurProtosAreASubsetOfTensorFlows(t *testing.T) {
	set := &descriptorpb.FileDescriptorSet{}
	protoregistry.GlobalFiles.RangeFilesByPackage("graphtrain.pb", func(file protoreflect.FileDescriptor) bool {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
		return true
	})
	encoded, err := proto.Marshal(set)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "descriptors.pb")
	require.NoError(t, os.WriteFile(path, encoded, 0o666))

	var result struct {
		Compared    int
		Differences []string
	}
	runPythonJSON(t, &result, "compare_protos.py", path)
	assert.Greater(t, result.Compared, 300)
	assert.Empty(t, result.Differences)
}
