// Programs with two causes of slowness each. `work NAME` runs one, and FIXED=1 mends its first cause.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int is_fixed;

// About a millisecond for each unit. It is inlined without debug information, so that samples name its caller.
static inline __attribute__((always_inline)) void burn(long units) {
    unsigned long state = 1;
    for (long step = 0; step < units * 700000; step++) {
        state = state * 6364136223846793005 + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

__attribute__((noipa)) static void parse(long units) { burn(is_fixed ? 0 : units); }
__attribute__((noipa)) static void render(long units) { burn(units); }
static void *parser(void *units) { parse((long)units); return NULL; }
static void *renderer(void *units) { render((long)units); return NULL; }

static void side_by_side(long parsing, long rendering) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, parser, (void *)parsing);
    pthread_create(&threads[1], NULL, renderer, (void *)rendering);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void retries(void) {
    for (int attempt = 0; attempt < 20; attempt++) {
        if (!is_fixed) usleep(50000);
        render(25);
    }
}

static void pipeline(void) {
    int ends[2];
    char item = 0;
    if (pipe(ends)) exit(1);
    if (fork() == 0) {
        close(ends[1]);
        while (read(ends[0], &item, 1) == 1) render(5);
        exit(0);
    }
    for (int number = 0; number < 100; number++) {
        parse(12);
        if (write(ends[1], &item, 1) != 1) exit(1);
    }
    close(ends[1]);
    wait(NULL);
}

static void spawns(void) {
    for (int number = 0; number < 1500 && !is_fixed; number++) {
        if (fork() == 0) execlp("true", "true", (char *)NULL);
        wait(NULL);
    }
    render(400);
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    is_fixed = getenv("FIXED") != NULL;
    if (!strcmp(name, "serial")) {
        parse(1000);
        render(600);
    } else if (!strcmp(name, "retries")) retries();
    else if (!strcmp(name, "long-pole")) side_by_side(1400, 600);
    else if (!strcmp(name, "two-poles")) side_by_side(1030, 1000);
    else if (!strcmp(name, "pipeline")) pipeline();
    else if (!strcmp(name, "spawns")) spawns();
    else return 2;
}
