#include <fcntl.h>
#include <unistd.h>

__attribute__((noinline)) static int append_entry(int ledger) {
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 128, .l_len = 64};
    return fcntl(ledger, F_SETLKW, &range) == 0 && pwrite(ledger, "paid", 4, 128) == 4;
}

int main(void) { return !append_entry(open("ledger.dat", O_RDWR)); }
