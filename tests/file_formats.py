"""Frames saved and loaded by pandas, in the format of a name's suffix."""

import sqlite3
from contextlib import closing

import pandas as pd
from tables import write


def save(frame, name):
    suffix = name.split(".")[1]
    if suffix == "csv":
        write(frame, name)
    elif suffix == "parquet":
        frame.rename(columns=str).to_parquet(name)
    elif suffix == "xlsx":
        frame.to_excel(name, index=False, engine="openpyxl")
    elif suffix == "jsonl":
        frame.to_json(name, orient="records", lines=True, date_format="iso")
    else:
        with closing(sqlite3.connect(name)) as connection:
            frame.to_sql("my rows", connection, index=False, if_exists="replace")
    return name


def load(name):
    suffix = name.split(".")[1]
    if suffix == "parquet":
        return pd.read_parquet(name)
    if suffix == "xlsx":
        return pd.read_excel(name, engine="openpyxl")
    if suffix == "jsonl":
        return pd.read_json(name, lines=True)
    return pd.read_csv(name, sep="\t" if suffix == "tsv" else ",")
