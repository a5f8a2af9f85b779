/* tidegate
description: One row for each order
columns: {amount: In euros}
checks:
  - unique: order_id
  - amount >= 0
  - {column: status, values: [open, paid, cancelled, refunded]}
  - {column: customer_id, to: stg_customers}
*/
SELECT id AS order_id, customer_id, ordered_at, lower(status) AS status, euros(amount_cents) AS amount
FROM raw_orders
