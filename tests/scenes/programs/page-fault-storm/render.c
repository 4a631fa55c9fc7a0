#include <stdio.h>
#include <stdlib.h>

enum { CANVAS_BYTES = 1 << 20, ROW_BYTES = 2048 };

__attribute__((noinline)) static void clear_canvas(volatile char *canvas) {
    for (int at = 0; at < CANVAS_BYTES; at += ROW_BYTES) canvas[at] = 1;
}

int main(void) {
    long sum = 0;
    for (int frame = 0; frame < 2500; frame++) {
        char *canvas = malloc(CANVAS_BYTES);
        clear_canvas(canvas);
        sum += canvas[ROW_BYTES];
        free(canvas);
    }
    printf("%ld\n", sum);
}
