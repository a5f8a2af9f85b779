pipeline:
  description: Measure a data set, describe it, check it against rules or a schema, and list its repeated rows.

variables:
  input_file: ${input_file}
  output_dir: ${output_dir:-./quality}
  rules_file: ${rules_file:-}
  schema_file: ${schema_file:-}

steps:
  # The reports come first, so that they are there when a check fails.
  - name: statistics
    command: stats
    args:
      input: ${input_file}
      output: ${output_dir}/statistics.json

  - name: report
    command: doc
    args:
      input: ${input_file}
      output: ${output_dir}/report.html

  - name: rules  # only with rules_file
    command: validate
    args:
      input: ${input_file}
      rules: ${rules_file:-}
      violation_report: ${output_dir}/rule_violations.json

  - name: schema  # only with schema_file
    command: validate
    args:
      input: ${input_file}
      schema: ${schema_file:-}
      violation_report: ${output_dir}/schema_violations.json

  - name: duplicates
    command: sql
    args:
      input: ${input_file}
      query: SELECT * FROM data AS whole_row QUALIFY count(*) OVER (PARTITION BY whole_row) > 1
      output: ${output_dir}/duplicates.jsonl
