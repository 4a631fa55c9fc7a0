#include <iostream>

#include "pricing.h"

static std::string sku_of(int number) { return "warehouse-north-" + std::to_string(number); }

int main() {
    Catalog catalog;
    for (int number = 0; number < 4000; number++) {
        catalog[sku_of(number)] = 100 + number;
    }
    long total = 0;
    for (int line = 0; line < 15000; line++) {
        total += line_total(catalog, {sku_of(line * 37 % 4000), 1 + line % 3});
    }
    std::cout << total << '\n';
}
