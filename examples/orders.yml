variables:
  source: examples/orders.csv
  out: examples/out

steps:
  - name: priced
    command: select
    args:
      input: ${source}
      null_values: [N/A]
      filter: amount > 0

  - name: latest
    command: dedup
    args:
      keys: order_id
      keep: last

  - name: clean
    command: fill
    args:
      fields: status
      value: open
      output: ${out}/orders.parquet

  - name: by_city
    command: sql
    args:
      query: |
        SELECT city, count(*) AS orders, sum(amount) AS revenue
        FROM data
        GROUP BY city
        ORDER BY revenue DESC
