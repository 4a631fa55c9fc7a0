#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_rwlock_t routes = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t reloading;
static int version;

static void *reload_routes(void *unused) {
    pthread_setname_np(pthread_self(), "reloader");
    int is_fixed = getenv("FIXED") != NULL;
    if (!is_fixed) pthread_rwlock_wrlock(&routes);
    pthread_barrier_wait(&reloading);
    usleep(1200000);
    if (is_fixed) pthread_rwlock_wrlock(&routes);
    version++;
    pthread_rwlock_unlock(&routes);
    pause();
    return unused;
}

__attribute__((noinline)) static int lookup_route(void) {
    pthread_rwlock_rdlock(&routes);
    int found = version;
    pthread_rwlock_unlock(&routes);
    return found;
}

int main(void) {
    pthread_t reloader;
    pthread_barrier_init(&reloading, NULL, 2);
    pthread_create(&reloader, NULL, reload_routes, NULL);
    pthread_barrier_wait(&reloading);
    printf("%d\n", lookup_route());
}
