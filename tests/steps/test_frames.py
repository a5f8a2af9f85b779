"""Data frames as inputs and as results of the Python API."""

import datetime
import json
import pickle
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PAST_THE_SAMPLE, failure, pipeline, read, said, steps, succeed, write

import tidegate

COLUMNS = {"id": [3, 1, 3], "zip": ["007", "12", None], "share": [0.1, None, 2.5]}
KINDS = {
    "pandas": pandas.DataFrame,
    "polars": polars.DataFrame,
    "arrow": pyarrow.table,
    "batch": pyarrow.record_batch,
    "stream": lambda columns: pyarrow.table(columns).to_reader(1),
}
ORDERS = "id,zip,amount,day,paid\n1,007,0.30,2026-01-02,true\n9007199254740993,12,1204.55,,\n,8,,2026-01-04,false\n"


@pytest.mark.parametrize("kind", KINDS)
def test_any_table_is_an_input(kind):
    result = succeed("dedup", input=KINDS[kind](COLUMNS), keys="id")
    assert result.to_arrow().to_pydict() == {"id": [3, 1], "zip": ["007", "12"], "share": [0.1, None]}
    assert result.stdout == b""


def test_a_frame_is_written_to_a_file_on_either_engine(engine):
    succeed("sort", input=pandas.DataFrame(COLUMNS), by="id", output="out.csv")
    assert read("out.csv") == "id,zip,share\n1,12,\n3,007,0.1\n3,,2.5\n"


def test_frames_have_names_in_sql_and_mix_with_files():
    frames = {"orders": polars.DataFrame(COLUMNS), "people": pandas.DataFrame({"id": [1], "name": ["Ana"]})}
    result = succeed("sql", input=frames, query="SELECT zip, name FROM orders JOIN people USING (id)")
    assert result.to_polars().to_dicts() == [{"zip": "12", "name": "Ana"}]
    joined = succeed("join", input=[result, write("zips.csv", "zip,town\n12,Oslo\n007,Rome\n")], on="zip")
    assert joined.to_arrow().to_pylist() == [{"zip": "12", "name": "Ana", "town": "Oslo"}]


def test_a_frame_takes_reading_arguments():
    frame = pandas.DataFrame({"qty": ["1", "n/a"]})
    result = succeed("convert", input={"path": frame, "null_values": ["n/a"]}, types={"qty": "integer"})
    assert result.to_arrow().to_pydict() == {"qty": [1, None]}
    assert "delimiter has no effect" in failure("convert", frame, delimiter=";")


def test_a_variable_may_be_a_frame_and_is_never_taken_as_unchanged():
    file = steps(("sort", {"input": "${orders}", "by": "id", "output": "out.csv"}))
    for ids in ([2, 1], [4, 3]):
        result = tidegate.run(file, {"orders": pyarrow.table({"id": ids})}, tidegate.RunOptions(resume=True))
        assert result.to_arrow().to_pydict() == {"id": sorted(ids)}


def test_each_item_of_a_loop_can_read_a_frame():
    file = pipeline("""
        for_each: [1, 3]
        steps: [{name: pick, command: select, args: {input: "${orders}", where: "id = ${item}", output: "${item}.csv"}}]
    """)
    result = tidegate.run(file, {"orders": KINDS["stream"](COLUMNS)})
    assert [output.rows for output in result.outputs] == [1, 2]
    with pytest.raises(ValueError, match="several outputs"):
        result.to_arrow()


def test_a_spec_says_that_it_takes_no_frame():
    file = pipeline("""
        pipeline: {name: p, description: d, owner: data@example.com, environment: dev, schedule: "0 * * * *"}
        connections: [{id: here, type: file, config: {path: .}}]
        sources: [{id: a, type: file, connection_ref: here, object: "${orders}", load_mode: full}]
        targets: [{id: b, type: file, connection_ref: here, object: b.csv, input: a, write_mode: overwrite}]
    """)
    assert "a spec takes no data frame" in said(tidegate.run(file, {"orders": pyarrow.table(COLUMNS)}))


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pandas.DataFrame({"n": [5, 6, 7]}).iloc[[0, 2]], {"n": [5, 7]}),
        (pandas.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum(), {"k": ["a"], "n": [3]}),
        (pandas.DataFrame({"k": ["a"], "n": [1]}).set_index("k", drop=False), {"k": ["a"], "n": [1]}),
        (pandas.DataFrame({"n": [1]}, index=["first"]), {"index": ["first"], "n": [1]}),
        (pandas.DataFrame({"k": pandas.Categorical(["b", "a"]), 0: [1, 2]}), {"k": ["b", "a"], "0": [1, 2]}),
    ],
)
@pytest.mark.filterwarnings("ignore:The DataFrame has column names of mixed type")
def test_an_index_is_kept_unless_it_only_numbers_the_rows(frame, expected):
    assert succeed("convert", input=frame).to_arrow().to_pydict() == expected


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (pandas.DataFrame({"code": [1, "a"]}), "column 'code'"),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), "column 'a' 2 times"),
        (pandas.DataFrame(), "no columns"),
        (pyarrow.table({"a": [1], "": [2]}), "column 2 has no name"),
        (polars.LazyFrame({"a": [1]}), "call its collect()"),
    ],
)
def test_what_is_no_table_is_refused(frame, words):
    assert words in failure("convert", frame)


def test_read_gives_exact_values():
    frame = tidegate.read(write("orders.csv", ORDERS))
    expected = {
        "id": [1, 9007199254740993, None],
        "zip": ["007", "12", "8"],
        "amount": [Decimal("0.30"), Decimal("1204.55"), None],
        "day": [datetime.date(2026, 1, 2), None, datetime.date(2026, 1, 4)],
        "paid": [True, None, False],
    }
    assert frame.to_arrow().to_pydict() == frame.to_polars().to_dict(as_series=False) == expected


def test_pandas_gets_numbers_that_it_computes_with():
    frame = tidegate.read(write("orders.csv", ORDERS)).to_pandas()
    assert frame["id"][1] == 9007199254740993
    assert (frame["amount"] * 2.0).tolist()[:2] == [0.6, 2409.1]
    assert frame.describe()["amount"]["max"] == 1204.55
    assert frame["day"].dt.day[2] == 4
    assert frame["paid"].dtype == "boolean"


def test_pandas_gets_sums_as_integers_and_lists_unrounded():
    query = "SELECT sum(id) AS total, list(id ORDER BY id) AS ids FROM data"
    frame = succeed("sql", input=write("orders.csv", ORDERS), query=query).to_pandas()
    assert frame["total"].dtype == "int64"
    assert frame.to_dict("records") == [{"total": 9007199254740994, "ids": [1, 9007199254740993, None]}]


def test_pandas_rounds_no_decimal_unasked():
    frame = tidegate.read(write("long.csv", "x\n12345678901234567.891\n"))
    with pytest.raises(ValueError, match="long_decimals='float'"):
        frame.to_pandas()
    assert frame.to_pandas(long_decimals="float")["x"][0] == 1.2345678901234568e16
    assert frame.to_pandas(long_decimals="exact")["x"][0] == Decimal("12345678901234567.891")


@given(st.lists(st.integers(-(10**19), 10**19), min_size=1, max_size=5), st.integers(1, 20))
def test_each_float_for_pandas_prints_as_its_decimal(wholes, scale):
    decimals = [Decimal(whole).scaleb(-scale) for whole in wholes]
    frame = tidegate.Frame(pyarrow.table({"x": pyarrow.array(decimals, pyarrow.decimal128(38, scale))}))
    if all(Decimal(repr(float(value))) == value for value in decimals):
        assert frame.to_pandas()["x"].tolist() == list(map(float, decimals))
    else:
        with pytest.raises(ValueError, match="more digits"):
            frame.to_pandas()


def test_read_takes_reading_arguments_and_sees_every_row():
    source = write("late.csv", "n;m\n" + "1;2\n" * PAST_THE_SAMPLE + "x;2\nbroken\n")
    frame = tidegate.read(source, on_error="skip", rejects="bad.jsonl")
    assert (len(frame), frame.to_arrow()["n"][-1].as_py()) == (PAST_THE_SAMPLE + 1, "x")
    assert [item.rule for item in frame.diagnostics if item.severity == "warning"] == ["rejected-rows"]
    with pytest.raises(tidegate.PipelineError, match="line 30003"):
        tidegate.read(source)
    with pytest.raises(tidegate.PipelineError, match="output"):
        tidegate.read(source, output="out.csv")


def test_printed_rows_keep_their_types():
    result = succeed("select", input=write("orders.csv", ORDERS), fields="zip,amount", where="zip = '12'")
    assert result.stdout == b"zip,amount\n12,1204.55\n"
    assert pickle.loads(pickle.dumps(result)).to_arrow().to_pylist() == [{"zip": "12", "amount": Decimal("1204.55")}]


def test_rows_that_no_table_holds_are_still_printed():
    result = succeed("head", input=write("twins.jsonl", '{"a":1,"A":2}\n'))
    assert result.stdout == b'{"a":1,"A":2}\n'
    with pytest.raises(tidegate.PipelineError, match="'A'"):
        result.to_arrow()


def test_a_result_reads_the_output_of_the_last_step_or_of_a_named_one():
    file = steps(
        ("head", {"input": write("orders.csv", ORDERS), "limit": 2, "output": "two.parquet"}),
        ("head", {"limit": 1, "output": "one.parquet"}),
        ("count", {}),
    )
    result = tidegate.run(file)
    assert (len(result.to_arrow()), len(result.to_pandas("s1"))) == (1, 2)
    assert json.loads(result.stdout) == 1
    with pytest.raises(ValueError, match="'s1', 's2'"):
        result.to_arrow("s3")


def test_a_failed_run_gives_no_rows():
    with pytest.raises(tidegate.PipelineError, match="does not exist"):
        tidegate.run_command("head", input="absent.csv").to_pandas()


DAY, NOON = datetime.date(2026, 1, 2), datetime.datetime(2026, 1, 2, 12)
FINE = pandas.Timestamp("2026-01-02 00:00:00.123456789")


def objects(*values):
    return pandas.DataFrame({"a": pandas.Series(values, dtype=object)})


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pandas.DataFrame({"a": pandas.PeriodIndex(["2026-01", None], freq="M"), "b": 1}), "a,b\n2026-01,1\n,1\n"),
        (pandas.DataFrame({"a": [1]}, index=pandas.PeriodIndex(["2026Q1"], freq="Q")), "index,a\n2026Q1,1\n"),
        (pandas.DataFrame({"a": pandas.cut([1, 9], [0, 5]), "b": 1}), 'a,b\n"(0, 5]",1\n,1\n'),
        (pandas.DataFrame({"k": [1, 1], "v": 2}).groupby("k").agg(["sum", "max"]), "k,v_sum,v_max\n1,4,2\n"),
        (pandas.DataFrame({"k": [1], "v": 2}).set_index("k", drop=False), "k,v\n1,2\n"),
        (pandas.DataFrame({"a": pandas.arrays.SparseArray([0, 1])}), "a\n0\n1\n"),
        (objects(FINE), f"a\n{FINE}\n"),
        (objects([1, 2.5], float("nan"), []), 'a\n"[1.0,2.5]"\n\n[]\n'),
    ],
)
def test_what_only_pandas_has_keeps_its_meaning(frame, expected):
    succeed("convert", input=frame, output="out.csv")
    assert read("out.csv") == expected


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (objects(DAY, NOON), "'a' mixes dates and timestamps"),
        (objects(DAY, 5), "mixes dates and numbers"),
        (objects(NOON, NOON.replace(tzinfo=datetime.UTC)), "timestamps with a time zone"),
        (objects(1.5, True), "mixes booleans and numbers"),
        (objects({"b": [DAY]}, {"b": [NOON]}), "'a.b' mixes"),
        (objects([FINE]), "nanoseconds"),
        (objects(datetime.time(5, tzinfo=datetime.UTC)), "times of day with a time zone"),
        (pandas.DataFrame({"a": [1]}, index=pandas.Index([7], name="a")), "index and a column"),
        (polars.DataFrame({"a": polars.Series([object()], dtype=polars.Object)}), "holds Python objects"),
        (pandas.Series([1]), "to_frame()"),
        ({"a": pandas.DataFrame({"a": [1]}), "b": "b.csv"}, "tidegate.read(path)"),
    ],
)
def test_values_that_a_table_would_change_are_refused(frame, words):
    assert words in said(tidegate.run_command("convert", input=frame))


def test_durations_and_fine_times_come_back():
    spans = [datetime.timedelta(-1, 3, 5), None, datetime.timedelta(0)]
    frame = polars.DataFrame({"span": spans, "time": polars.Series([1234567891, 0, None]).cast(polars.Time)})
    result = succeed("convert", input=frame)
    assert result.to_polars().equals(frame)
    assert result.to_pandas()["span"].sum() == spans[0]
    with pytest.raises(ValueError, match="intervals of months"):
        succeed("convert", input=frame, add="wait = INTERVAL 1 MONTH").to_polars()


def test_a_package_gets_a_file_of_a_frame():
    succeed("package create", input=pandas.DataFrame(COLUMNS), package_dir="dist")
    [resource] = json.loads(read("dist/datapackage.json"))["resources"]
    assert tidegate.read(f"dist/{resource['path']}").to_arrow()["id"].to_pylist() == COLUMNS["id"]
