#include "image.h"

void fill_gradient(uint16_t *pixels) {
    for (int i = 0; i < SIDE * SIDE; i++)
        pixels[i] = i % 1021;
}

void add_frame(uint32_t *sums, const uint16_t *pixels) {
#ifdef FIXED
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            sums[y * SIDE + x] += pixels[y * SIDE + x];
#else
    for (int x = 0; x < SIDE; x++)
        for (int y = 0; y < SIDE; y++)
            sums[y * SIDE + x] += pixels[y * SIDE + x];
#endif
}

uint32_t brightest(const uint32_t *sums) {
    uint32_t most = 0;
    for (int i = 0; i < SIDE * SIDE; i++)
        if (sums[i] > most)
            most = sums[i];
    return most;
}
