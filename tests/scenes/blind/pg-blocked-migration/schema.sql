CREATE TABLE orders AS SELECT id, id * 25 AS cents FROM generate_series(1, 1000) AS id;
CREATE ROLE reporting LOGIN;
GRANT SELECT ON orders TO reporting;
