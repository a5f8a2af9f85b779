"""Publishers' layouts: tall headers, a second table, stamps, lists of contents, prose above aligned text, logs."""

import csv
import io
import re

import openpyxl
import pytest
from support import column, failure, records, rows, said, succeed, write

QUARTERS = "".join(f"Q{n % 4 + 1} {2000 + n // 4},{n},{2 * n},1,2\n" for n in range(30))
YEARS = "".join(f"{1990 + n},{n}\n" for n in range(30))
DAYS = "".join(f"2026-01-{n + 1:02},{n},7\n" for n in range(30))
BOTH = pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])


def workbook(name, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, content in sheets.items():
        sheet = book.create_sheet(title)
        for row in csv.reader(io.StringIO(content)):
            sheet.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(write(name, ""))
    return name


def saved(name, content):
    return workbook(name, Data=content) if name.endswith(".xlsx") else write(name, content)


def choices(source, **arguments):
    """The settings of each choice that the hint gives."""
    hint = failure("convert", source, **arguments).partition(" | ")[2]
    settings = (re.findall(r"(\w+): (\d+|false)", part) for part in re.split(r", or |; ", hint))
    return [{name: value != "false" and int(value) for name, value in found} for found in settings if found]


def second_column(source, **arguments):
    return [list(row.values())[1] for row in rows("convert", source, **arguments)]


@BOTH
@pytest.mark.parametrize(
    ("top", "data", "name_of_second"),
    [
        (",House prices,,,\n,Old,,New,\nBase,Index,Price,Index,Price\n,,£,,£\n", QUARTERS, "Old Index"),
        (",Hours,Jobs\nUnit,000 Hours,Number\nMonth,3,3\nStart,2026-01-01,2026-01-01\nID,A1X,A2X\n", DAYS, "A1X"),
        ("Title,Output\nCode,ABMI\nUnit,m\nRelease date,23-12-2024\nImportant notes,\n", YEARS, "column_2"),
    ],
    ids=["groups and units", "details under the names", "details and no header"],
)
def test_rows_of_words_above_the_numbers_are_named(name, top, data, name_of_second):
    source = saved(name, top + data)
    likeliest, *others, keeping = choices(source)
    assert column(rows("convert", source, **likeliest), name_of_second) == list(range(30))
    for choice in others:
        assert second_column(source, **choice) == list(range(30))
    assert len(rows("convert", source, **keeping)) == 29 + top.count("\n")


@BOTH
@pytest.mark.parametrize("count", [30, 1200])
@pytest.mark.parametrize("between", ["", ",,\nAnnual figures,,\n"])
def test_a_repeated_header_is_named(name, count, between):
    source = saved(name, ",a,b\n" + "1,2,3\n" * count + between + ",a,b\n4,5,6\n7,8,9\n")
    message = failure("convert", source, output="refused.parquet")
    assert "header of another table" in message
    above, below = (int(re.search(rf"{key}: (\d+)", message)[1]) for key in ("skip_footer", "skip_rows"))
    assert second_column(source, skip_footer=above) == [2] * count
    assert second_column(source, skip_rows=below) == [5, 8]
    assert "a" in second_column(source, header_rows=1)


@pytest.mark.parametrize("moment", ["2026-01-0{}", "0{}.01.2026", "20260101-22:15:2{}:606"])
def test_a_first_row_that_starts_with_a_date_is_not_taken_for_the_header(moment):
    source = write("in.csv", "".join(f"{moment.format(n)}|{n}|step\n" for n in (1, 2, 3)))
    assert second_column(source, **choices(source)[-1]) == [1, 2, 3]


@pytest.mark.parametrize("label", ["Subtotal,all", "Total,", ",Total"])
def test_subtotals_are_named(label):
    source = write("in.csv", f"area,shop,n\nN,a,1\nN,b,2\n{label},3\nTotalEnergies,c,4\nS,d,5\n{label},9\n")
    comment = re.search(r"comment: '(.*?)'", failure("convert", source))[1]
    assert column(rows("convert", source, comment=comment), "n") == [1, 2, 4, 5]
    assert len(rows("convert", source, skip_footer=0)) == 6


@BOTH
def test_subtotals_with_names_of_their_own_are_left_to_a_filter(name):
    source = saved(name, "area,shop,n\nN,a,1\nN,b,2\nN Total,,3\nS,c,4\nS,d,5\nS Total,,9\n")
    [keeping] = choices(source)
    assert column(rows("convert", source, **keeping, where="shop IS NOT NULL"), "n") == [1, 2, 4, 5]


@BOTH
def test_details_with_no_colon_above_text_are_named(name):
    source = saved(name, "Report,Staff\nOwner,Finance\nname,city\nAnn,Rome\nBo,Oslo\n")
    assert column(rows("convert", source, **choices(source)[0]), "city") == ["Rome", "Oslo"]


def test_joined_exports_are_read_as_one():
    source = write("in.csv", "id,n\n1,2\n3,4\nid,n\n5,6\n")
    assert "give the header's line as comment" in failure("convert", source)
    assert second_column(source, comment="id,n", names=["id", "n"]) == [2, 4, 6]


def test_a_second_table_with_other_names_is_named():
    source = write("in.csv", f"day,in,out\n{DAYS}\nBy shop\nshop,sold,kept\nOslo,1,2\nRome,3,4\n")
    above, below, _ = choices(source)
    assert second_column(source, **above) == list(range(30))
    assert column(rows("convert", source, **below), "sold") == [1, 3]


@BOTH
@pytest.mark.parametrize(
    "footer",
    [
        "File Creation Time: 0810202621:31,,\n",
        "__________,,\nSource: the office,,\nStand: 26.04.2026,,\n",
        ",June is an estimate,July is the first close\n",
    ],
)
def test_stamps_rules_and_notes_under_columns_are_footers(name, footer):
    source = saved(name, "code,a,b\n" + "".join(f"X{n},{n},1\n" for n in range(30)) + footer)
    assert second_column(source, **choices(source)[0]) == list(range(30))


@pytest.mark.parametrize(
    "content",
    [
        "title,year,n\nHeat,1995,1\nUp,2009,2\nAlien: Covenant,,\n",
        "title,year,n\nHeat,1995,1\nUp,2009,2\nBlade Runner: 2049,,\n",
        "name,a,b\nAl,1,2\nAnn,absent,absent\nBo,ill,ill\n" + "Cy,1,2\n" * 30,
        "day,a,b\n2025-12-30,trace,low\n2025-12-31,low,trace\n" + DAYS,
        "title,year\nUp,2009\nJaws,1975\nThe Good the Bad and the Ugly,\n",
        "name,n\nABBA,1\nQueen,2\n*NSYNC,\n",
        "event,user\nCreated,ann\nSeen,bo\nUpdated by admin,\n",
        "Product Code\nAB 12\nCD 34\n",
        "street address\n12 Main\n13 High\n",
        "sex,year,n\nMale,2025,1\nFemale,2025,2\nTotal,2025,3\nMale,2026,1\nFemale,2026,2\nTotal,2026,3\n",
        "item,n\na,1\nb,2\nSubtotal,9\nc,1\n",
        "Title,Author\nEmma,Austen\nUlysses,Joyce\nDune,Herbert\n",
        "id,note\n1,a\n,no id was given\n2,b\n,nor for this one\n",
    ],
)
def test_rows_that_only_resemble_these_need_no_setting(content):
    source = write("in.csv", content)
    assert len(rows("convert", source)) == len(records(source))


def test_a_list_of_contents_is_not_taken_for_the_data():
    contents = "Sheet,Description,Series\nData,Prices,1\nNotes,Methods,0\n"
    source = workbook("in.xlsx", Contents=contents, Data="day,a,b\n" + DAYS)
    assert "table: 'Data' or table: 'Contents'" in failure("convert", source)
    assert second_column(source, table="Data") == list(range(30))
    assert second_column(workbook("index.xlsx", Index="day,a,b\n" + DAYS, Notes=contents)) == list(range(30))


def test_widths_are_measured_below_prose_and_beyond_the_first_rows():
    prose = "Airport\nMissing data is marked by  ---.\nSunshine is taken from a sensor, or else from a recorder.\n"
    rain = [9] * 100 + [1234] * 2
    lines = "".join(f"   {1900 + n} {mm:6}   5{'  Provisional' if n > 100 else ''}\n" for n, mm in enumerate(rain))
    source = write("in.txt", f"{prose}   yyyy     mm   n\n             l   h\n{lines}")
    skipped, widths = re.search(r"skip_rows: (\d+) with widths: \[(.*?)\]", failure("convert", source)).groups()
    layout = {"skip_rows": int(skipped), "widths": list(map(int, widths.split(",")))}
    assert column(rows("convert", source, **layout, **choices(source, **layout)[0]), "mm") == rain


@pytest.mark.parametrize(
    "start",
    ["[Sun Dec 04 04:47:44 2026]", "26/06/09 20:10:40", "260109 203615", "[10.30 16:49:06]", "Jun 14 15:16:01"],
)
@pytest.mark.parametrize("messages", [["up", "slow disk", "a b c"], ["a; b", "a; b; c", "d; e"]])
def test_a_log_does_not_lose_its_first_line_to_the_header(start, messages):
    source = write("in.log", "".join(f"{start} INFO {message}\n" for message in messages))
    assert "line_pattern: '(?P<line>.*)'" in failure("convert", source)
    assert len(rows("convert", source, line_pattern="(?P<line>.*)")) == 3


@pytest.mark.parametrize(
    ("cells", "entry", "first"),
    [
        (["- $220.00", "+ $1,150.00"], "money", "-220.0"),
        (["25.08.23", "02.09.23"], "'date %d.%m.%y'", "2023-08-25"),
        (["01-FEB-19", "14-MAR-19"], "'date %d-%b-%y'", "2019-02-01"),
    ],
)
def test_the_note_on_text_gives_a_type_that_fits(cells, entry, first):
    source = write("in.csv", "id;v\n" + "".join(f"1;{cell}\n" for cell in cells))
    assert f"types: {{v: {entry}}}" in said(succeed("convert", input=source, output="out.parquet"))
    assert str(second_column(source, types={"v": entry.strip("'")})[0]).startswith(first)
