#include <stdbool.h>

// 239.255.0.1. TCP cannot connect to a multicast address, so a call that escaped diversion would fail.
#define GT_STAND_IN_HOST 0xEFFF0001u

// gt_ahead_of_libc reports whether shared libraries get our socket functions.
bool gt_ahead_of_libc(void);

// gt_divert_connects sends connections to port i+1 of the stand-in host to the Unix socket whose file is open as files[i].
void gt_divert_connects(const int* files, int count);

// From gt_divert_bind until gt_end_bind, whoever binds the TCP port gets the given socket. gt_end_bind reports whether anyone did.
void gt_divert_bind(int port, int socket);
bool gt_end_bind(void);
