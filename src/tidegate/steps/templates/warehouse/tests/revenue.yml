# A column that is left out is null under `given`, and is not compared under `expect`.
tests:
  - name: only paid orders count
    transform: daily_revenue
    given:
      stg_orders:
        - {ordered_at: 2026-01-05 09:00:00, status: paid, amount: 5.50}
        - {ordered_at: 2026-01-05 23:59:59, status: paid, amount: 4.50}
        - {ordered_at: 2026-01-05 12:00:00, status: cancelled, amount: 9}
    expect:
      - {day: 2026-01-05, orders: 2, revenue: 10}

  - name: a customer with no orders has no revenue
    transform: customers
    given:
      stg_customers: [{customer_id: 1}]
      stg_orders: []
    expect: [{customer_id: 1, orders: 0, revenue: 0}]
