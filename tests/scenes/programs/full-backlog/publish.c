#include <arpa/inet.h>
#include <stdio.h>

__attribute__((noinline)) static int open_session(void) {
    int session = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval limit = {1, 500000};
    setsockopt(session, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    struct sockaddr_in broker = {AF_INET, htons(28461), {htonl(INADDR_LOOPBACK)}, {0}};
    return connect(session, (struct sockaddr *)&broker, sizeof broker) == 0;
}

int main(void) { puts(open_session() ? "published" : "kept for later"); }
