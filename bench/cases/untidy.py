"""CSV files as publishers ship them. The script reads the clean file, so compare each case with the first one."""

from case import Case

WRITE = """import pathlib
header, *rows = pathlib.Path("events.csv").read_text().splitlines(keepends=True)
for index in range({start} if {among!r} else len(rows), len(rows), {step}):
    rows[index] += {among!r}
pathlib.Path("untidy.csv").write_text({above!r} + header + "".join(rows) + {below!r})
"""

# What stands above, among and below the rows, and the settings for it.
KINDS = {
    "clean": ("", "", "", ""),
    "title": ("Events of 2026\n\n", "", "", ""),
    "leading comments": ('# Source: "Lab A", Dept B\n' * 40, "", "", ""),
    "comments": ("", "# checked, twice\n", "", "--comment '#'"),
    "footer": ("", "", "Total,,,,1,,,,\nSource: Lab A\n", "--skip-footer 2"),
    "empty lines": ("", "\n", "", ""),
    "blank rows": ("", ",,,,,,,,\n", "", ""),
    "all of them": ("Events of 2026\n\n", "# checked\n,,,,,,,,\n", "Source: Lab A\n", "--comment '#' --skip-footer 1"),
}

CASES = [
    Case(
        f"untidy CSV to Parquet: {kind}",
        f"convert untidy.csv out.parquet {settings}",
        "COPY (FROM 'events.csv') TO 'out.parquet'",
        "out.parquet",
        WRITE.format(above=above, among=among, below=below, start=50, step=100),
    )
    for kind, (above, among, below, settings) in KINDS.items()
]
CASES.append(
    CASES[0]._replace(
        title="untidy CSV to Parquet: an empty line below each row",
        setup=WRITE.format(above="", among="\n", below="", start=0, step=1),
    )
)
CASES.append(
    CASES[0]._replace(
        title="untidy CSV to Parquet: blank rows below the sample",
        setup=WRITE.format(above="", among=",,,,,,,,\n", below="", start=50_000, step=50_000),
    )
)
