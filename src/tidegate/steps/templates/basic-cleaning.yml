pipeline:
  description: Fill blanks, drop repeated rows, and mask columns if any are named.

variables:
  input_file: ${input_file}
  output_file: ${output_file}
  # Empty means every column.
  fields_to_fill: ${fields_to_fill:-}
  fill_value: ${fill_value:-}
  # Empty means every column.
  dedup_keys: ${dedup_keys:-}
  mask_fields: ${mask_fields:-}

steps:
  - name: fill
    command: fill
    args:
      input: ${input_file}
      fields: ${fields_to_fill:-}
      value: ${fill_value}

  - name: dedup
    command: dedup
    args:
      keys: ${dedup_keys:-}

  - name: mask  # only with mask_fields
    command: mask
    args:
      fields: ${mask_fields}

  - name: write
    command: convert
    args:
      output: ${output_file}
