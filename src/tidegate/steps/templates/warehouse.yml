# In this folder, try: tidegate pipeline run, tidegate pipeline test, and after an edit tidegate pipeline preview.
pipeline:
  name: warehouse
  description: A project of SQL models with checks and unit tests, on sample data and DuckDB.
  owner: team@example.com
  environment: development
  schedule: "0 6 * * *"

connections:
  - {id: exports, type: file, config: {path: data}}
  - {id: warehouse, type: duckdb, config: {path: warehouse.duckdb}}

sources:
  - {id: raw_customers, connection_ref: exports, object: customers.csv}
  - {id: raw_orders, connection_ref: exports, object: orders.csv}

# Each SQL file is a table of its name. The nearer path counts more.
models:
  - {path: models, connection_ref: warehouse, schema: analytics}
  - {path: models/staging, schema: staging}
