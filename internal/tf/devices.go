package tf

// #include "binding.h"
import "C"

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/graphtrain/graphtrain/internal/pb"
)

// Device is a processor that a session can use.
type Device struct {
	Name   string // such as "/job:localhost/replica:0/task:0/device:CPU:0"
	Type   string // "CPU" or "GPU"
	Memory int64  // in bytes
}

// Devices lists this machine's devices. It opens a session to do so: if that is the
// process's first, the intra-op thread pool keeps its default size, or TF_NUM_INTRAOP_THREADS.
func Devices() ([]Device, error) {
	// Listing devices must neither take all GPU memory nor size the shared inter-op pool.
	config, err := proto.Marshal(&pb.ConfigProto{GpuOptions: &pb.GPUOptions{AllowGrowth: true}, UsePerSessionThreads: true})
	if err != nil {
		return nil, err
	}
	g := NewGraph()
	defer g.Close()
	s, err := NewSession(g, config)
	if err != nil {
		return nil, err
	}
	devices, err := s.Devices()
	return devices, errors.Join(err, s.Close())
}

// Devices lists the session's devices.
func (s *Session) Devices() ([]Device, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.c == nil {
		return nil, ErrClosed
	}
	status := C.gt_TF_NewStatus()
	list := C.gt_TF_SessionListDevices(s.c, status)
	defer C.gt_TF_DeleteDeviceList(list)
	if err := takeStatus(status); err != nil {
		return nil, err
	}
	status = C.gt_TF_NewStatus()
	devices := make([]Device, C.gt_TF_DeviceListCount(list))
	for i := range devices {
		devices[i] = Device{
			Name:   C.GoString(C.gt_TF_DeviceListName(list, C.int(i), status)),
			Type:   C.GoString(C.gt_TF_DeviceListType(list, C.int(i), status)),
			Memory: int64(C.gt_TF_DeviceListMemoryBytes(list, C.int(i), status)),
		}
	}
	return devices, takeStatus(status)
}
