#include <stdio.h>
#include <stdlib.h>

#include "image.h"

int main(void) {
    uint16_t *pixels = malloc(sizeof *pixels * SIDE * SIDE);
    uint32_t *sums = calloc(SIDE * SIDE, sizeof *sums);
    if (!pixels || !sums)
        return 1;
    fill_gradient(pixels);
    for (int frame = 0; frame < 9; frame++)
        add_frame(sums, pixels);
    printf("%u\n", brightest(sums));
    free(sums);
    free(pixels);
    return 0;
}
