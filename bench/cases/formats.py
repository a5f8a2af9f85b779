"""Reading and writing workbooks, XML and Arrow, beside scripts on DuckDB and the usual library."""

from case import Case

WRITE_XLSX = """import duckdb, xlsxwriter
rows = duckdb.sql("FROM 'events.parquet'")
with xlsxwriter.Workbook({path!r}, {{"default_date_format": "yyyy-mm-dd hh:mm:ss"}}) as book:
    sheet = book.add_worksheet()
    for index, row in enumerate([rows.columns, *rows.fetchall()]):
        sheet.write_row(index, 0, row)
"""

# An xls sheet ends at row 65,536.
WRITE_XLS = """import duckdb, xlwt
rows = duckdb.sql("FROM 'events.parquet' LIMIT 65535")
book = xlwt.Workbook()
sheet = book.add_sheet("events")
styles = {"ts": xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")}
for index, row in enumerate([rows.columns, *rows.fetchall()]):
    for position, (name, value) in enumerate(zip(rows.columns, row)):
        sheet.write(index, position, value, styles.get(name, xlwt.Style.default_style))
book.save("events.xls")
"""

READ_WORKBOOK = """import csv, duckdb, python_calamine
sheet = python_calamine.load_workbook({path!r}).get_sheet_by_index(0, load_merged_cells=False)
with open("out.csv", "w", newline="") as file:
    csv.writer(file).writerows(sheet.iter_rows())
duckdb.sql("COPY (FROM 'out.csv') TO 'out.parquet'")
"""

WRITE_XML = """import duckdb
names = duckdb.sql("FROM 'events.parquet'").columns
cells = ", ".join(f"'<{name}>', {name}, '</{name}>'" for name in names)
duckdb.sql(f'''COPY (SELECT concat('<event>', {cells}, '</event>') FROM 'events.parquet') TO 'events.xml'
    (FORMAT csv, HEADER false, QUOTE '', PREFIX '<events>', SUFFIX '</events>')''')
"""

READ_XML = """import duckdb, json
from xml.etree.ElementTree import iterparse
with open("out.jsonl", "w") as file:
    for _, element in iterparse("events.xml"):
        if element.tag == "event":
            file.write(json.dumps({child.tag: child.text for child in element}) + "\\n")
            element.clear()
duckdb.sql('''COPY (SELECT * REPLACE (id::BIGINT AS id, user_id::BIGINT AS user_id, qty::BIGINT AS qty,
    amount::DECIMAL(18, 2) AS amount) FROM 'out.jsonl') TO 'out.parquet' ''')
"""

WRITE_ZIP = """import zipfile
with zipfile.ZipFile("events.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.write("events.csv")
"""

READ_ZIP = """import duckdb, shutil, zipfile
with zipfile.ZipFile("events.zip").open("events.csv") as member, open("out.csv", "wb") as file:
    shutil.copyfileobj(member, file)
duckdb.sql("COPY (FROM 'out.csv') TO 'out.parquet'")
"""

WRITE_ARROW = """import duckdb, pyarrow.ipc
batches = duckdb.sql("FROM 'events.parquet'").to_arrow_reader()
with pyarrow.ipc.new_file({path!r}, batches.schema) as writer:
    for batch in batches:
        writer.write_batch(batch)
"""

READ_ARROW = """import duckdb, pyarrow.ipc
events = pyarrow.ipc.open_file(pyarrow.memory_map("events.arrow")).read_all()
duckdb.sql("COPY events TO 'out.parquet'")
"""

CASES = [
    Case(
        "read xlsx",
        "convert events.xlsx out.parquet",
        READ_WORKBOOK.format(path="events.xlsx"),
        "out.parquet",
        WRITE_XLSX.format(path="events.xlsx"),
        is_spreadsheet=True,
    ),
    Case("write xlsx", "convert events.parquet out.xlsx", WRITE_XLSX.format(path="out.xlsx"), is_spreadsheet=True),
    Case(
        "read xls (at most 65,535 rows)",
        "convert events.xls out.parquet",
        READ_WORKBOOK.format(path="events.xls"),
        "out.parquet",
        WRITE_XLS,
        is_spreadsheet=True,
    ),
    Case("read XML", "convert events.xml out.parquet", READ_XML, "out.parquet", WRITE_XML),
    Case("read zip", "convert events.zip out.parquet", READ_ZIP, "out.parquet", WRITE_ZIP),
    Case(
        "read Arrow",
        "convert events.arrow out.parquet",
        READ_ARROW,
        "out.parquet",
        WRITE_ARROW.format(path="events.arrow"),
    ),
    Case("write Arrow", "convert events.parquet out.arrow", WRITE_ARROW.format(path="out.arrow")),
]
