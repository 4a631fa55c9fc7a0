CREATE TABLE customers (id INTEGER PRIMARY KEY, region TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, cents INTEGER, address TEXT);
INSERT INTO customers SELECT value, 'region-' || (value % 20) FROM generate_series(1, 5000);
INSERT INTO orders SELECT value, 1 + value * 7919 % 5000, value % 9000, hex(randomblob(24)) FROM generate_series(1, 220000);
