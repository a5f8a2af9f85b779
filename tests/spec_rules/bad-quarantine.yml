pipeline: {name: p, description: d, owner: a@example.com, environment: test, schedule: "0 6 * * *"}
connections:
  - {id: db, type: duckdb, config: {path: a.duckdb}}
sources:
  - {id: orders, type: duckdb, connection_ref: db, object: raw.orders, load_mode: full, columns: {id: integer}}
targets:
  - {id: clean, type: duckdb, connection_ref: db, object: clean, input: orders, write_mode: overwrite}
  - {id: shown, type: duckdb, connection_ref: db, object: shown, input: orders, write_mode: view}
checks:
  - {id: once, type: unique, target: clean, column: id, on_fail: quarantine}
  - {id: filled, type: not_null, target: shown, column: id, on_fail: quarantine}
