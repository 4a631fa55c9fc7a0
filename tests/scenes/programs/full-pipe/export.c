#include <stdio.h>

__attribute__((noinline)) static void emit_rows(FILE *out) {
    for (int row = 0; row < 100000; row++) fprintf(out, "%08d,some customer,some street,42\n", row);
}

int main(void) {
    FILE *out = fopen("rows.fifo", "w");
    emit_rows(out);
    return fclose(out);
}
