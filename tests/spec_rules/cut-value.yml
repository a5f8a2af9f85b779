pipeline: {name: p, description: d, owner: o, environment: e, schedule: "0 6 * * *"}
connections:
  - {id: db, type: postgres, config: {host: db, database: shop}}
sources:
  - id: orders
    type: postgres
    connection_ref: db
    object: raw.orders
    load_mode: full
    where: flags > 0 # 4
targets:
  - {id: clean, type: postgres, connection_ref: db, object: mart.clean, write_mode: overwrite}
checks:
  - id: c1
    type: pattern
    target: clean
    column: a
    pattern: Order #[0-9]+
