#include <arpa/inet.h>
#include <resolv.h>
#include <stdio.h>

// The resolver has a state of its own, so that it asks only the scene's server.
__attribute__((noinline)) static int resolve_mirror(const char *name) {
    struct __res_state state = {0};
    res_ninit(&state);
    state.nscount = 1;
    state.nsaddr_list[0] = (struct sockaddr_in){AF_INET, htons(28453), {htonl(INADDR_LOOPBACK)}, {0}};
    state.retrans = 1;
    state.retry = 2;
    unsigned char answer[512];
    return res_nquery(&state, name, ns_c_in, ns_t_a, answer, sizeof answer) > 0;
}

int main(void) {
    puts(resolve_mirror("mirror.test") ? "using the mirror" : "using the local copy");
}
