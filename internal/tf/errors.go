package tf

// #include "binding.h"
import "C"

import (
	"errors"
	"fmt"
)

// ErrClosed reports the use of a graph, session or tensor after its Close.
var ErrClosed = errors.New("use of a closed TensorFlow graph, session or tensor")

// Code is the kind of a TensorFlow error.
type Code int

// The values of TF_Code.
const (
	OK Code = iota
	Cancelled
	Unknown
	InvalidArgument
	DeadlineExceeded
	NotFound
	AlreadyExists
	PermissionDenied
	ResourceExhausted
	FailedPrecondition
	Aborted
	OutOfRange
	Unimplemented
	Internal
	Unavailable
	DataLoss
	Unauthenticated
)

var codeNames = [...]string{
	"ok", "cancelled", "unknown", "invalid argument", "deadline exceeded", "not found", "already exists",
	"permission denied", "resource exhausted", "failed precondition", "aborted", "out of range",
	"unimplemented", "internal", "unavailable", "data loss", "unauthenticated",
}

// String returns the code in words.
func (c Code) String() string {
	if c < 0 || int(c) >= len(codeNames) {
		return fmt.Sprintf("code %d", int(c))
	}
	return codeNames[c]
}

// Error is a failed TensorFlow status, or a call refused because it would crash TensorFlow.
type Error struct {
	Code    Code
	Message string
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

func errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// takeStatus deletes a status and returns its error, if any.
func takeStatus(status *C.TF_Status) error {
	defer C.gt_TF_DeleteStatus(status)
	code := Code(C.gt_TF_GetCode(status))
	if code == OK {
		return nil
	}
	return &Error{Code: code, Message: C.GoString(C.gt_TF_Message(status))}
}
