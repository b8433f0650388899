import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.studies.latency import Point
from pgdrill.benchmark.studies.latency_csv import COLUMNS, read_latency_csv
from pgdrill.errors import PgdrillError

VERSION = "PostgreSQL 16.4 on x86_64-pc-linux-gnu, compiled by gcc (Debian 12.2.0-14) 12.2.0, 64-bit"
HEADER = ",".join(COLUMNS)
ROWS = f'3,0.10,0.12,0.15,0.20,0.25,0.16,0.03,"{VERSION}"\n1003,4.00,4.10,4.20,4.30,1250.5,4.25,0.10,"{VERSION}"\n'
CLEAN = f"{HEADER}\n{ROWS}"
POINTS = [Point(3, 0.1, 0.12, 0.15, 0.2, 0.25, 0.16, 0.03), Point(1003, 4, 4.1, 4.2, 4.3, 1250.5, 4.25, 0.1)]


def read(text):
    return read_latency_csv(text if isinstance(text, bytes) else text.encode(), "in.csv").series


def test_a_version_string_gives_the_name_architecture_and_compiler():
    [series] = read(CLEAN)
    compiler = "gcc (Debian 12.2.0-14) 12.2.0"
    assert (series.build, series.arch, series.compiler) == ("PostgreSQL 16.4", "x86_64", compiler)
    assert series.points == POINTS


def test_one_release_on_two_machines_stays_two_builds():
    arm = VERSION.replace("x86_64", "aarch64")
    assert [series.build for series in read(CLEAN + ROWS.replace(VERSION, arm))] == [VERSION, arm]


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(CLEAN.encode()),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("version", "version,notes").replace('"\n', '","second try,\nafter a restart"\n'),
        CLEAN.replace("median_ms", '"median\n(ms)"'),
        f"sep=,\nLatency, second try\n,,,\n{CLEAN},,,,,,,,\n\n",
        CLEAN.replace("median_ms", " Median (ms) ").replace("\n", ",,\n"),
        CLEAN.replace("\n1003", f"\n{HEADER}\n1003"),
        CLEAN.replace("1003", '"1,003"').replace("1250.5", '"1,250.5"').replace("0.03", "3E-02"),
        HEADER.replace(",", ";")
        + f"\n3;0,1;0,12;0,15;0,2;0,25;0,16;0,03;{VERSION}\n1.003;4;4,1;4,2;4,3;1\xa0250,5;4,25;0,1;{VERSION}\n",
    ],
)
def test_files_as_spreadsheets_save_them(saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "not a latency CSV"),
        ("connections,tps,version\n1,2,x\n", "lacks min_ms"),
        (HEADER, "no measurements"),
        (f"{HEADER},median_ms\n", "two columns named median_ms"),
        (CLEAN[:-20], "line 3 ends inside quotes"),
        (CLEAN + "4,0.1,0.2", "line 4 has no median_ms"),
        (CLEAN.replace('"', ""), "line 2 has more cells"),
        (CLEAN.replace("0.15", "NaN"), "line 2: median_ms is 'NaN'"),
        (CLEAN.replace("0.15", "1e999"), "line 2: median_ms is '1e999'"),
        (CLEAN.replace("0.15", "-0.15"), "line 2: median_ms is '-0.15'"),
        (CLEAN.replace("4.20", '"4,20"'), "line 3: median_ms is '4,20'"),
        (CLEAN.replace("4.20", "420"), "line 3: min, quartiles and max are out of order"),
        (CLEAN.replace("1003", "1.003"), "not a whole number"),
        (HEADER.replace(",", ";") + "\n3;1,100;1,200;1,300;1,400;1,500;1,300;1,100;x\n", "decimals or thousands"),
        (CLEAN.encode("utf-16"), "save it as CSV in UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(saved, message):
    with pytest.raises(PgdrillError, match=message):
        read(saved)


@given(
    rows=st.lists(st.tuples(st.integers(0, 5000), st.lists(st.integers(0, 10**6), min_size=7, max_size=7)), min_size=1),
    columns=st.permutations(COLUMNS),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    grouped=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_any_dialect_gives_the_same_points(rows, columns, delimiter, mark, grouped, quoting):
    points = [Point(connections, *sorted(value / 100 for value in values)) for connections, values in rows]
    locale = str.maketrans(".,", mark + ("," if mark == "." else "."))
    out = io.StringIO()
    writer = csv.DictWriter(out, columns, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    for point in points:
        cells = {
            key: format(value, ",.2f" if grouped else ".2f").translate(locale) for key, value in vars(point).items()
        }
        writer.writerow(cells | {"version": VERSION})
    assert read(out.getvalue())[0].points == points


@given(st.integers(0, len(CLEAN)), st.integers(0, 5), st.binary(max_size=5))
def test_damage_gives_points_or_a_message(at, dropped, inserted):
    data = CLEAN.encode()
    try:
        all_series = read(data[:at] + inserted + data[at + dropped :])
    except PgdrillError as error:
        assert "in.csv" in str(error)
    else:
        assert all(point.min_ms <= point.median_ms <= point.max_ms for series in all_series for point in series.points)
