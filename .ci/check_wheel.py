"""Install the package with no extras outside the checkout, and run the demo and the service from there."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]
sys.path.insert(0, str(ROOT))

from deploy.local_kafka import LocalKafka  # noqa: E402

N_ROWS = 500


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=1200).stdout


def install(from_git):
    run("uv", "venv", "-q", "--clear", "--python", sys.executable, "venv")
    if from_git:
        wanted = [f"git+{ROOT.as_uri()}@{run('git', '-C', ROOT, 'rev-parse', 'HEAD').strip()}"]
    else:
        run("uv", "build", "-q", "--wheel", "--out-dir", ".", ROOT)
        wanted = ["--only-binary", ":all:", *Path().glob("*.whl")]
    run("uv", "pip", "install", "-q", "--python", "venv/bin/python", *wanted)
    return Path("venv/bin/streambls").absolute()


def serve_a_file(streambls, brokers):
    Path("rows.csv").write_text("x,y\n" + "".join(f"{row % 7},{row % 7 > 3}\n" for row in range(N_ROWS)))
    run(streambls, "produce", "rows.csv", "--target", "y", brokers)
    service = subprocess.Popen([streambls, "serve", "--metrics-port=0", brokers])
    try:
        lines, deadline = [], time.monotonic() + 120
        while len(lines) < N_ROWS and service.poll() is None and time.monotonic() < deadline:
            # This fails until the service has created the topic.
            tail = [streambls, "tail", "--from-beginning", "--no-follow", brokers]
            lines = subprocess.run(tail, capture_output=True, text=True).stdout.splitlines()
    finally:
        service.terminate()
    assert service.wait(30) == 0
    predictions = [json.loads(line)["prediction"] for line in lines]
    assert len(predictions) == N_ROWS
    assert predictions[100:] == [row % 7 > 3 for row in range(100, N_ROWS)]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--git", action="store_true", help="after the wheel, install HEAD from a git URL too")
parser.add_argument("--precompile", action="store_true", help="as the image does; nothing may compile later")
options = parser.parse_args()
os.environ.pop("PYTHONPATH", None)
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    # Outside the environment, so that the second installation need not compile again.
    os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "kernels"))
    for source in ["wheel", "git URL"][: 1 + options.git]:
        command = install(from_git=source != "wheel")
        if options.precompile:
            run("venv/bin/python", ROOT / "deploy/precompile.py")
        compiled = set(Path("kernels").rglob("*.nbc"))
        print(run(command, "demo", "--duration=2", "--metrics-port=0"))
        with LocalKafka() as kafka:
            serve_a_file(command, f"--bootstrap-servers={kafka.address()}")
        if options.precompile and (late := set(Path("kernels").rglob("*.nbc")) - compiled):
            sys.exit(f"deploy/precompile.py misses {sorted(each.name for each in late)}")
        python = run("venv/bin/python", "--version").strip()
        print(f"The {source} runs the demo and the service on {python}.")
