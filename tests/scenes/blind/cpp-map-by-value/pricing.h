#pragma once
#include <map>
#include <string>

using Catalog = std::map<std::string, long>;

struct Item {
    std::string sku;
    int count;
};

long line_total(const Catalog &catalog, const Item &item);
