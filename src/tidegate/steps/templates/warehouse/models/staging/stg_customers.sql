/* tidegate
description: One row for each customer
checks: [unique: customer_id, not_null: customer_id]
*/
SELECT id AS customer_id, name, upper(country) AS country
FROM raw_customers
