import os
import subprocess
import sys

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info
from streambls.compiled import one_blas_thread

def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

before, counts_inside = counts(), one_blas_thread()(counts)
assert counts_inside() == ThreadPoolExecutor().submit(counts_inside).result() == {1}
assert counts() == before
"""


def test_blas_has_one_thread_for_each_caller_and_gets_its_threads_back():
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
