package pb

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// A name that TensorFlow's generated code also registers would stop a program that links both from starting.
func TestRegisteredNamesAreOurOwn(t *testing.T) {
	assert.Equal(t, "graphtrain/pb/graph.proto", (&GraphDef{}).ProtoReflect().Descriptor().ParentFile().Path())
	protoregistry.GlobalFiles.RangeFiles(func(file protoreflect.FileDescriptor) bool {
		if !strings.HasPrefix(file.Path(), "google/protobuf/") {
			assert.Regexp(t, "^graphtrain/pb/", file.Path())
			assert.EqualValues(t, "graphtrain.pb", file.Package())
		}
		return true
	})
}
