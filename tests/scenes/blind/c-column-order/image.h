#pragma once
#include <stdint.h>

enum { SIDE = 4096 };

void fill_gradient(uint16_t *pixels);
void add_frame(uint32_t *sums, const uint16_t *pixels);
uint32_t brightest(const uint32_t *sums);
