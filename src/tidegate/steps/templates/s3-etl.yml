pipeline:
  description: Read from S3, drop repeated rows, and write to S3.

variables:
  s3_bucket: ${s3_bucket}
  input_key: ${input_key}
  # Its extension sets the format.
  output_key: ${output_key}

steps:
  - name: extract
    command: convert
    args:
      input: s3://${s3_bucket}/${input_key}

  - name: clean
    command: dedup

  - name: load
    command: convert
    args:
      output: s3://${s3_bucket}/${output_key}
