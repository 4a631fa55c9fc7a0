import sqlite3


def customers_in(db: sqlite3.Connection, region: str) -> list[int]:
    return [row[0] for row in db.execute("SELECT id FROM customers WHERE region = ?", (region,))]


def balance_of(db: sqlite3.Connection, customer: int) -> int:
    return db.execute("SELECT coalesce(sum(cents), 0) FROM orders WHERE customer_id = ?", (customer,)).fetchone()[0]


def format_line(customer: int, cents: int) -> str:
    return f"{customer:6} {cents / 100:12.2f}\n"


def main() -> None:
    db = sqlite3.connect("shop.db")
    with open("statements.txt", "w") as out:
        out.writelines(format_line(customer, balance_of(db, customer)) for customer in customers_in(db, "region-3"))


main()
