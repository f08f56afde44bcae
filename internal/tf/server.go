package tf

// #include "binding.h"
import "C"

// Server is TensorFlow's gRPC server. It listens on every interface, without authentication.
// TensorFlow cannot stop one, so it lasts until the process exits.
type Server struct{ c *C.TF_Server }

// NewServer creates a server from a serialized ServerDef, and binds its port.
func NewServer(serverDef []byte) (*Server, error) {
	if err := Load(); err != nil {
		return nil, err
	}
	status := C.gt_TF_NewStatus()
	server := C.gt_TF_NewServer(bytesPointer(serverDef), C.size_t(len(serverDef)), status)
	if err := takeStatus(status); err != nil {
		return nil, err
	}
	return &Server{c: server}, nil
}

// Start begins to serve.
func (s *Server) Start() error {
	status := C.gt_TF_NewStatus()
	C.gt_TF_ServerStart(s.c, status)
	return takeStatus(status)
}

// Target returns the address to give NewSessionAt.
func (s *Server) Target() string { return C.GoString(C.gt_TF_ServerTarget(s.c)) }
