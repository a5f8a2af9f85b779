/* tidegate
description: Each customer, with what they have paid
checks: [unique: customer_id]
*/
SELECT c.customer_id, c.name, c.country, count(o.order_id) AS orders, coalesce(sum(o.amount), 0) AS revenue
FROM stg_customers c
LEFT JOIN stg_orders o ON o.customer_id = c.customer_id AND o.status = 'paid'
GROUP BY ALL
