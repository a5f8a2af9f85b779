pipeline:
  description: Take a sample of a data set, and give its statistics, frequent values and page.

variables:
  input_file: ${input_file}
  output_dir: ${output_dir:-./analysis}
  sample_size: ${sample_size:-10000}

steps:
  - name: sample
    command: sample
    args:
      input: ${input_file}
      limit: ${sample_size}
      seed: 1
      output: ${output_dir}/sample.jsonl

  - name: statistics
    command: stats
    args:
      input: ${input_file}
      output: ${output_dir}/statistics.json

  - name: frequencies
    command: sql
    args:
      input: $sample
      query: |
        SELECT field, value, count(*) AS count
        FROM (SELECT CAST(COLUMNS(*) AS VARCHAR) FROM data) UNPIVOT (value FOR field IN (COLUMNS(*)))
        GROUP BY field, value
        QUALIFY row_number() OVER (PARTITION BY field ORDER BY count(*) DESC, encode(value)) <= 10
        ORDER BY field, count DESC, encode(value)
      output: ${output_dir}/frequencies.csv

  - name: page
    command: doc
    args:
      input: ${input_file}
      output: ${output_dir}/profile.html
