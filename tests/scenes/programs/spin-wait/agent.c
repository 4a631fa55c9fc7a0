#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t has_config;

static void on_alarm(int signal) { has_config = signal; }

__attribute__((noinline)) static void await_config(void) {
    while (!has_config) sched_yield();
}

int main(void) {
    signal(SIGALRM, on_alarm);
    alarm(1);
    if (getenv("FIXED")) pause();
    await_config();
    puts("configured");
}
