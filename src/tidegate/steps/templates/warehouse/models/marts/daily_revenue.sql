/* tidegate
description: Revenue for each day
columns: {revenue: "Paid orders, in euros"}
checks: [unique: day]
*/
SELECT ordered_at::date AS day, count(*) AS orders, sum(amount) AS revenue
FROM stg_orders
WHERE status = 'paid'
GROUP BY 1
