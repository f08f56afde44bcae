// Package divert keeps TensorFlow's gRPC server off the network.
//
// That server runs any graph that it is sent. It has no authentication, always listens on every interface, and refuses
// Unix addresses. So it is given stand-in addresses, and gets private Unix sockets when it binds or connects to them.
package divert

import "net"

// Sockets are the other ends of a diverted server's sockets. They last until the process exits, as the server does.
type Sockets struct {
	// Outgoing accepts the connections that the server makes to each other rank.
	Outgoing map[int]net.Listener
	// serverPath leads to the server's own socket.
	serverPath string
}

// DialServer connects to the server.
func (s *Sockets) DialServer() (net.Conn, error) { return net.Dial("unix", s.serverPath) }
