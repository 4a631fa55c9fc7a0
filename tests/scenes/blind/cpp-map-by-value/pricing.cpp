#include "pricing.h"

long line_total(const Catalog &catalog, const Item &item) {
#ifdef FIXED
    const auto &prices = catalog;
#else
    auto prices = catalog;
#endif
    auto found = prices.find(item.sku);
    return found == prices.end() ? 0 : found->second * item.count;
}
