pipeline:
  description: Flatten nested objects, fill blanks, and drop repeated rows.

variables:
  input_file: ${input_file}
  output_file: ${output_file}
  # Empty means every column. Nested fields have dotted names, such as user.city.
  fields_to_fill: ${fields_to_fill:-}
  fill_value: ${fill_value:-}
  # Empty means every column.
  dedup_keys: ${dedup_keys:-}

steps:
  - name: flatten
    command: flatten
    args:
      input: ${input_file}

  - name: fill
    command: fill
    args:
      fields: ${fields_to_fill:-}
      value: ${fill_value}

  - name: dedup
    command: dedup
    args:
      keys: ${dedup_keys:-}
      output: ${output_file}
