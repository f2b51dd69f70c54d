"""Running commands on files in the current folder."""

import csv
import json
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from selectivedp.cli import app


def run(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def save(name, rows):
    match Path(name).suffix:
        case ".jsonl":
            Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        case ".json":
            Path(name).write_text(json.dumps(rows))
        case ".csv":
            pd.DataFrame(rows).to_csv(name, index=False)
        case ".parquet":
            pd.DataFrame(rows).to_parquet(name)


def load(name):
    match Path(name).suffix:
        case ".jsonl":
            return [json.loads(line) for line in Path(name).read_bytes().splitlines()]
        case ".json":
            return json.loads(Path(name).read_bytes())
        case ".csv":
            return list(csv.DictReader(Path(name).read_text(encoding="utf-8").splitlines()))
    import pyarrow.parquet

    return pyarrow.parquet.read_table(name).to_pylist()


def redacted(rows, options="", suffix="jsonl"):
    """The rows that `redact` writes, with `fast` unless the options name a detector."""
    for name in (f"in.{suffix}", f"out.{suffix}"):
        Path(name).unlink(missing_ok=True)
    save(f"in.{suffix}", rows)
    run(f"redact in.{suffix} --out out.{suffix} --detector fast {options}")
    return load(f"out.{suffix}")
