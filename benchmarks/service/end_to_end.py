"""A file through `streambls produce` and `streambls serve`, read by kcat and compared with the library."""

import json
import subprocess
import sys
from argparse import Namespace

from benchmarks.chaos.judge import agree
from benchmarks.replicas import as_flags
from benchmarks.service.bench import Bench, labelled_rows
from streambls import BLSClassifier


def end_to_end(address: str, client: str, options: Namespace) -> None:
    """Needs --data and kcat. Fails unless each prediction is the library's."""
    if not options.file:
        sys.exit("end_to_end needs --data")
    rows = labelled_rows(options.file)
    with Bench(address, client, rows) as bench:
        flags = {
            "bootstrap_servers": address,
            "client": client,
            "input_topic": bench.events,
            "target": "target",
        }
        subprocess.run(
            [sys.executable, "-m", "streambls_services", "produce", options.file, *as_flags(flags)],
            check=True,
        )
        bench.start()
        kcat = [
            "kcat",
            "-C",
            "-q",
            "-b",
            address,
            "-t",
            bench.predictions,
            "-X",
            "isolation.level=read_committed",
        ]
        subprocess.run([*kcat, "-c", str(len(rows))], stdout=subprocess.DEVNULL, check=True, timeout=300)
        served = list(map(json.loads, subprocess.check_output([*kcat, "-e"]).splitlines()))

    model, equal, right = BLSClassifier(seed=1), 0, 0
    for row, record in zip(rows, served, strict=True):
        label = row.pop("label")
        shares = {str(name): share for name, share in model.predict_proba_one(row).items()}
        equal += record["prediction"] == model.predict_one(row) and agree(record["probabilities"], shares)
        right += record["prediction"] == label
        model.learn_one(row, label)
    accuracy = right / len(rows)
    print(f"{client}: {len(served):,} predictions, {equal:,} equal to the library's, {accuracy:.2%} right")
    if equal != len(rows):
        sys.exit(1)
