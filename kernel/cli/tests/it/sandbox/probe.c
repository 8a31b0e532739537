/* What a shell can't do by itself. It exits with 0 if the system let it. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define IS(name) (strcmp(argv[1], name) == 0)

static int report(long result) {
    if (result < 0) perror("probe");
    return result < 0;
}

/* A name that starts with `@` is abstract. */
static socklen_t unix_address(struct sockaddr_un *address, const char *name) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    strncpy(address->sun_path, name, sizeof address->sun_path - 1);
    if (name[0] == '@') address->sun_path[0] = 0;
    return offsetof(struct sockaddr_un, sun_path) + strlen(name);
}

/* Answers every request with `served`, in the background, and prints its port. */
static int serve(struct sockaddr_in address) {
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 8)) return report(-1);
    getsockname(listener, (void *)&address, &size);
    dprintf(1, "%d\n", ntohs(address.sin_port));
    if (fork()) return 0;
    for (;;) {
        int client = accept(listener, NULL, NULL), line_ends = 0;
        /* All of the request: closing with a part unread would reset the connection. */
        for (char byte; line_ends < 2 && read(client, &byte, 1) == 1;)
            line_ends = byte == '\n' ? line_ends + 1 : byte == '\r' ? line_ends : 0;
        if (line_ends == 2) dprintf(client, "HTTP/1.0 200 OK\r\n\r\nserved\n");
        close(client);
    }
}

int main(int argc, char **argv) {
    const char *target = argc > 2 ? argv[2] : "0";
    struct sockaddr_un path;
    socklen_t size = unix_address(&path, target);
    struct sockaddr_in port = {AF_INET, htons(atoi(target)), {htonl(INADDR_LOOPBACK)}};
    int pair[2];
    char zeros[256] = {0};

    if (IS("serve")) return serve(port);
    if (IS("unix")) return report(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&path, size));
    if (IS("datagram"))
        return report(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) ?: sendto(pair[0], "x", 1, 0, (void *)&path, size));
    if (IS("own-unix")) {
        int listener = socket(AF_UNIX, SOCK_STREAM, 0);
        if (bind(listener, (void *)&path, size) || listen(listener, 1)) return report(-1);
        return report(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&path, size));
    }
    if (IS("fast-open"))
        return report(sendto(socket(AF_INET, SOCK_STREAM, 0), "x", 1, MSG_FASTOPEN, (void *)&port, sizeof port));
    if (IS("untie")) return report(setsockopt(socket(AF_INET, SOCK_STREAM, 0), SOL_SOCKET, SO_BINDTODEVICE, "", 0));
    if (IS("trace")) return report(ptrace(PTRACE_SEIZE, atoi(target), 0, 0));
    if (IS("steal")) return report(syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, atoi(target), 0), 0, 0));
    if (IS("io_uring")) return report(syscall(SYS_io_uring_setup, 1, zeros));
    if (IS("namespace")) return report(unshare(CLONE_NEWUSER));
    if (IS("remount")) return report(mount("", target, "", MS_REMOUNT | MS_BIND, NULL));
    if (IS("unmount")) return report(umount2(target, MNT_DETACH));
    /* On its input, which is no terminal, anything but a refusal says that it would have worked. */
    if (IS("type")) return ioctl(0, TIOCSTI, "x") < 0 && errno == EPERM;
    /* So that a misspelt attempt is not taken for one that was refused. */
    return 0;
}
