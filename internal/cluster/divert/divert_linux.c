// The dynamic loader prefers a program's own functions to libc's, so TensorFlow's gRPC calls these.
// They pass every call on, except those for the stand-in addresses.
#define _GNU_SOURCE
#include "divert.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef int takes_address(int, const struct sockaddr*, socklen_t);
typedef int gives_address(int, struct sockaddr*, socklen_t*);
typedef int accepts(int, struct sockaddr*, socklen_t*, int);
#define LIBC(type, name) ((type*)dlsym(RTLD_NEXT, name))

static const int* peer_files;
static atomic_int peer_count;
static atomic_int awaited_port;  // not 0 while the server is being made
static int server_socket;
static atomic_int bound_socket = -1;

void gt_divert_connects(const int* files, int count) {
  peer_files = files;
  peer_count = count;
}

void gt_divert_bind(int port, int socket) {
  server_socket = socket;
  bound_socket = -1;
  awaited_port = port;
}

bool gt_end_bind(void) {
  awaited_port = 0;
  return bound_socket >= 0;
}

// ipv4_of also reads the IPv6 forms of an IPv4 address and of the wildcard, which gRPC prefers.
static bool ipv4_of(const struct sockaddr* address, socklen_t size, uint32_t* host, int* port) {
  const struct sockaddr_in* v4 = (const void*)address;
  const struct sockaddr_in6* v6 = (const void*)address;
  if (address && size >= sizeof *v4 && address->sa_family == AF_INET) {
    *host = ntohl(v4->sin_addr.s_addr), *port = ntohs(v4->sin_port);
    return true;
  }
  if (address && size >= sizeof *v6 && address->sa_family == AF_INET6) {
    *host = ntohl(v6->sin6_addr.s6_addr32[3]), *port = ntohs(v6->sin6_port);
    return IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr);
  }
  return false;
}

static bool is_stream(int fd) {
  int type;
  socklen_t size = sizeof type;
  return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

// replace makes fd stand for another socket, which blocks only if fd did.
static int replace(int fd, int other) {
  if (fcntl(other, F_SETFL, fcntl(fd, F_GETFL)) < 0) return -1;
  return dup3(other, fd, O_CLOEXEC) < 0 ? -1 : 0;
}

static int diverted_bind(int fd, const struct sockaddr* address, socklen_t size) {
  uint32_t host;
  int port, awaited = awaited_port;
  if (!awaited || !ipv4_of(address, size, &host, &port) || port != awaited || !is_stream(fd)) {
    return LIBC(takes_address, "bind")(fd, address, size);
  }
  if (replace(fd, server_socket) < 0) return -1;
  bound_socket = fd;
  return 0;
}

// gRPC reads back the port that it has bound, and TensorFlow compares it with the one that it asked for.
static int diverted_getsockname(int fd, struct sockaddr* address, socklen_t* size) {
  if (!awaited_port || fd < 0 || fd != bound_socket) return LIBC(gives_address, "getsockname")(fd, address, size);
  struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons(awaited_port)};
  memcpy(address, &name, *size < sizeof name ? *size : sizeof name);
  *size = sizeof name;
  return 0;
}

static int diverted_connect(int fd, const struct sockaddr* address, socklen_t size) {
  takes_address* libc_connect = LIBC(takes_address, "connect");
  uint32_t host;
  int port, count = peer_count;
  if (!count || !ipv4_of(address, size, &host, &port) || host != GT_STAND_IN_HOST || port < 1 || port > count || !is_stream(fd)) {
    return libc_connect(fd, address, size);
  }
  struct sockaddr_un peer = {.sun_family = AF_UNIX};
  snprintf(peer.sun_path, sizeof peer.sun_path, "/proc/self/fd/%d", peer_files[port - 1]);
  int other = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (other < 0) return -1;
  int result = libc_connect(other, (const void*)&peer, sizeof peer) < 0 ? -1 : replace(fd, other), cause = errno;
  close(other);
  errno = cause;
  return result;
}

// Only for speed: with a Unix socket's usual buffer, the server would stop for the tunnel after every 200 KB of a tensor.
static int diverted_accept4(int fd, struct sockaddr* address, socklen_t* size, int flags) {
  int accepted = LIBC(accepts, "accept4")(fd, address, size, flags), bytes = 1 << 20;
  if (accepted >= 0 && fd == bound_socket) setsockopt(accepted, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  return accepted;
}

// Weak, so that a program with its own definitions still links. It then cannot be a worker.
takes_address exported_bind __asm__("bind") __attribute__((weak, alias("diverted_bind")));
takes_address exported_connect __asm__("connect") __attribute__((weak, alias("diverted_connect")));
gives_address exported_getsockname __asm__("getsockname") __attribute__((weak, alias("diverted_getsockname")));
accepts exported_accept4 __asm__("accept4") __attribute__((weak, alias("diverted_accept4")));

bool gt_ahead_of_libc(void) {
  return dlsym(RTLD_DEFAULT, "bind") == (void*)diverted_bind && dlsym(RTLD_DEFAULT, "connect") == (void*)diverted_connect &&
         dlsym(RTLD_DEFAULT, "getsockname") == (void*)diverted_getsockname;
}
