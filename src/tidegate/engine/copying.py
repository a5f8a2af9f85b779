"""Writes a query's rows to a file with DuckDB's COPY."""

from tidegate.engine.resources import Execute
from tidegate.plan.sql import string
from tidegate.plan.transfers import ParquetOutput, TextOutput


def copy(execute: Execute, query: str, path: str, output: TextOutput | ParquetOutput, threads: int = 1) -> int:
    """Gives the number of rows. `threads` is how many may compress gzip."""
    count = _copy_once(execute, query, path, output, threads)
    if not count and isinstance(output, TextOutput) and output.start and output.after_rows != output.without_rows:
        whole = (output.start + output.without_rows).removesuffix(output.between_rows)
        as_it_is = TextOutput(output.compression, between_rows=output.between_rows)
        _copy_once(execute, f"SELECT {string(whole)}", path, as_it_is, threads)
    return count


def _copy_once(execute: Execute, query: str, path: str, output: TextOutput | ParquetOutput, threads: int) -> int:
    if isinstance(output, TextOutput) and output.compression == "gzip":
        from tidegate.engine.gzip_pipe import gzip_pipe

        with gzip_pipe(path, threads) as pipe:
            return _copy_once(execute, query, pipe, output._replace(compression=None), threads)
    settings = _parquet_settings(output) if isinstance(output, ParquetOutput) else _text_settings(output)
    [(count,)] = execute(f"COPY ({query}) TO {string(path)} ({settings}, USE_TMP_FILE false)")
    return int(count)


def _parquet_settings(output: ParquetOutput) -> str:
    metadata = ", ".join(f"{key}: {string(value)}" for key, value in output.metadata.items())
    settings = (
        f"FORMAT parquet, COMPRESSION {string(output.compression)}, ROW_GROUP_SIZE_BYTES {output.row_group_bytes}"
    )
    return f"{settings}, KV_METADATA {{{metadata}}}" if metadata else settings


def _text_settings(output: TextOutput) -> str:
    settings = {
        "COMPRESSION": output.compression or "none",
        "DELIMITER": output.delimiter,
        "QUOTE": '"' if output.escape else "",
        "ESCAPE": output.escape,
        "NEW_LINE": output.between_rows,
    }
    if output.start:
        settings |= {"PREFIX": output.start, "SUFFIX": output.after_rows}
    forced = f", FORCE_QUOTE ({', '.join(output.forced)})" if output.forced else ""
    return f"FORMAT csv, HEADER false, {', '.join(f'{key} {string(text)}' for key, text in settings.items())}{forced}"
