import json
from pathlib import Path

from benchmarks.accelerator import records


def test_a_record_becomes_a_table():
    table = records.table(json.loads(Path(__file__).with_name("accelerator.json").read_text()))
    assert "| The grid's share of a plain product's speed | 83% |" in table
    assert "| Seconds for the whole check | 464 |" in table
