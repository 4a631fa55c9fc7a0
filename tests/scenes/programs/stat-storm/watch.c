#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

__attribute__((noinline)) static int is_up_to_date(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_mtime > 0;
}

int main(void) {
    long current = 0;
    if (getenv("FIXED")) current = 1000000L * is_up_to_date("./watch.c");
    else for (int check = 0; check < 1000000; check++) current += is_up_to_date("./watch.c");
    printf("%ld\n", current);
}
