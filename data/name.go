package data

import "fmt"

// Name says where an example of a [Set] came from, as [Inputs.Name] does. For other sources it is "example N".
func Name(source Source, index int) string {
	switch s := source.(type) {
	case *fileSource:
		p, i := s.Locate(index)
		return p.Place(i)
	case *Inputs:
		return s.Name(index)
	}
	return fmt.Sprint("example ", index)
}
