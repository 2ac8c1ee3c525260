-- What SQLite runs for the benchmarks: inserts, an index, a join and a sort.
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer TEXT, amount INTEGER);
CREATE INDEX by_customer ON orders(customer);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2500)
INSERT INTO orders SELECT n, printf('customer %d', n * n % 1009), n * 7919 % 500 FROM numbers;
SELECT a.customer, sum(b.amount) FROM orders a JOIN orders b USING (customer)
GROUP BY a.customer ORDER BY 2 DESC LIMIT 3;
