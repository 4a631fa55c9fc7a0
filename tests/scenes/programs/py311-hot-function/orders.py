import json
import os
import random


def load_orders(n):
    r = random.Random(1)
    return json.loads(json.dumps([{"id": r.randrange(10**9), "total": i} for i in range(n)]))


def find_duplicates(orders):
    if os.environ.get("FIXED"):
        return len(orders) - len({o["id"] for o in orders})
    count = 0
    for i, a in enumerate(orders):
        for b in orders[:i]:
            if a["id"] == b["id"]:
                count += 1
    return count


def total_revenue(orders):
    return sum(o["total"] for o in orders)


orders = load_orders(9000)
print(find_duplicates(orders), total_revenue(orders))
