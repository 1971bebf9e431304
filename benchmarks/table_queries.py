"""Indexes one long table, then times each kind of query on it and checks that its last rows can be found.

python benchmarks/table_queries.py --rows 500000 --format csv
"""

import argparse
import csv
import os
import random
import resource
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import xlsxwriter

from triton_rag.ingest.build import build_index
from triton_rag.models.encoder import load_encoder
from triton_rag.search.catalog import Catalog
from triton_rag.search.tables.model import Condition, TableQuery, describe_query
from triton_rag.search.tables.naming import values_named
from triton_rag.search.tables.query import run_query
from triton_rag.settings.pipeline import Pipeline

HEADER = ["Order", "Customer", "Region", "Product", "Quantity", "Amount", "Ordered"]
NORTH = (Condition("Region", "=", "north"),)
QUERIES = [
    TableQuery(compute="count", where=(*NORTH, Condition("Ordered", "=", "2024"))),
    TableQuery(compute="percent", where=(Condition("Product", "contains", "top"),)),
    TableQuery(compute="count_distinct", column="Customer"),
    TableQuery(compute="count_distinct", column="Order"),
    *(TableQuery(compute=each, column="Amount") for each in ("sum", "average", "median", "max")),
    TableQuery(compute="sum", column="Amount", group_by="Customer", order="highest", limit=5),
    TableQuery(compute="median", column="Amount", group_by="Region"),
    TableQuery(compute="count", group_by="Ordered", period="month"),
    TableQuery(compute="count", group_by="Order", order="highest", limit=5),
    TableQuery(where=NORTH, column="Amount", order="highest", limit=3),
    TableQuery(where=(Condition("Order", "=", "none such"),)),
]


def orders(count):
    pick = random.Random(0)
    for number in range(count):
        yield [
            f"ORD-{number:07}",
            f"Customer {pick.randrange(20_000)}",
            pick.choice(["North", "South", "East", "West"]),
            pick.choice(["Laptop", "Monitor", "Desk", "Headset", "Phone"]),
            pick.randint(1, 20),
            pick.randint(100, 500_000) / 100,
            date(2022, 1, 1) + timedelta(pick.randrange(1400)),
        ]


def write(file, count):
    if file.suffix == ".csv":
        with file.open("w", newline="") as stream:
            csv.writer(stream).writerows([HEADER, *orders(count)])
        return
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("Orders")
        sheet.set_column(5, 5, None, book.add_format({"num_format": "$#,##0.00"}))
        for number, row in enumerate([HEADER, *orders(count)]):
            sheet.write_row(number, 0, row)


def timed(label, call, *arguments):
    start, used = time.perf_counter(), sum(os.times()[:4])
    result = call(*arguments)
    print(
        f"{time.perf_counter() - start:7.2f} s {sum(os.times()[:4]) - used:7.2f} s of CPU  {label}",
        flush=True,
    )
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--format", choices=["csv", "xlsx"], default="csv")
    arguments, pipeline = parser.parse_args(), Pipeline()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TRITON_RAG_HOME"] = f"{scratch}/home"
        write(file := Path(scratch, f"orders.{arguments.format}"), arguments.rows)
        timed(f"index {file.stat().st_size >> 20} MB", build_index, pipeline, "default", [file])
        print(f"The parser's peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB")
        release = Catalog(pipeline.index, load_encoder(pipeline.encoder).identity, None).get("default")
        late = f"ORD-{arguments.rows * 4 // 5:07}"
        [hit] = release.search_keywords(question := f"How many laptops were in order {late}?", 1, None)
        assert late in release.passages([hit.row])[0].text
        [table] = release.tables(hit.row)
        assert table.rows == arguments.rows
        assert (late, True) in timed("values named", values_named, table, question)["Order"]
        for query in QUERIES:
            timed(describe_query(query), run_query, table, query)


if __name__ == "__main__":
    main()
