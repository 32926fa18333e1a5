"""The cost per row of an effect on a local Dask cluster, against the same call in memory.

python -m benchmarks.cluster [ROWS]       time and peak memory, from Parquet
python -m benchmarks.cluster --traffic    the share of queries sent on, by dimension
"""

import argparse
import logging
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import nnmatch

ROWS_PER_FILE = 250_000
GB = 1e9


def draw(rows, d, seed):
    """Normal covariates, selection on two of them, and an ATE of 1."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(d, rows))
    treated = rng.random(rows) < expit(0.5 * x[0] - 0.4 * x[1])
    y = x[0] + x[1] + treated * (1 + 0.5 * x[0]) + rng.normal(size=rows)
    return pd.DataFrame({f"x{j}": column for j, column in enumerate(x)} | {"t": treated, "y": y})


def write(folder, rows, d):
    """Returns the files, and the bytes that their rows take in memory."""
    files, size = [], 0
    for number, start in enumerate(range(0, rows, ROWS_PER_FILE)):
        frame = draw(min(ROWS_PER_FILE, rows - start), d, number)
        files.append(Path(folder) / f"{number:05}.parquet")
        frame.to_parquet(files[-1], compression=None, use_dictionary=False)
        size += frame.memory_usage().sum()
    return files, size


def timed(data, n_matches, **options):
    start = time.perf_counter()
    fit = nnmatch.estimate_effect(
        data,
        outcome="y",
        treatment="t",
        covariates=list(data.columns[:-2]),
        n_matches=n_matches,
        metric="standardized",
        outcome_model="linear",
        progress=False,
        **options,
    )
    return fit, time.perf_counter() - start


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def local_cluster(args, folder):
    return LocalCluster(
        n_workers=args.workers,
        threads_per_worker=1,
        memory_limit=int(args.memory * GB),
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
        local_directory=folder,
    )


def cost(args, folder):
    files, size = write(folder, args.rows, 5)
    small = draw(5000, 5, 0)  # loads the compiled kernels before any clock starts
    with local_cluster(args, folder) as cluster, Client(cluster) as client:
        timed(dd.from_pandas(small, 4), args.matches)
        started = set(client.run(os.getpid).values())
        fit, seconds = timed(dd.read_parquet(files), args.matches)
        restarted = len(started - set(client.run(os.getpid).values()))
        peak, client_peak = max(client.run(peak_memory).values()), peak_memory()
    print(
        f"data       {args.rows:,} x 5, {size / GB:.2f} GB; ATE, M = {fit.n_matches}, linear model"
    )
    per_row = show_cost("cluster", fit, args.rows, seconds)
    print(
        f"memory     worker peak {peak / GB:.2f} GB, limit {args.memory:.2f} GB, {restarted} "
        f"restarted; client and scheduler peak {client_peak / GB:.2f} GB"
    )
    print(f"traffic    {fit.to_dict()['traffic']}", flush=True)
    timed(small, args.matches)
    # A row costs less in a smaller table, so a reference on fewer rows can only raise the ratio.
    for rows in args.reference_rows:
        frame = pd.read_parquet(files[: -(-rows // ROWS_PER_FILE)])
        reference, seconds = timed(frame, args.matches, n_jobs=args.workers)
        ratio = per_row / show_cost("in memory", reference, len(frame), seconds)
        print(f"ratio      {ratio:.2f}", flush=True)
        del frame, reference


def show_cost(label, fit, rows, seconds):
    """Returns the microseconds per row."""
    per_row = 1e6 * seconds / rows
    print(
        f"{label:<10} {per_row:.2f} us per row ({rows:,} rows in {seconds:.1f} s); "
        f"estimate {fit.estimate:.10f}, standard error {fit.std_error:.10f}"
    )
    return per_row


def traffic(args, folder):
    print(f"{args.rows:,} rows, M = {args.matches}")
    print("| d | cells | share sent on | other cells per query |\n|--:|--:|--:|--:|")
    with (
        local_cluster(args, folder) as cluster,
        Client(cluster),
        dask.config.set({"nnmatch.min-cells": args.cells}),
    ):
        for d in args.dimensions:
            data = dd.read_parquet(write(folder, args.rows, d)[0])
            sent = timed(data, args.matches, variance="influence")[0].to_dict()["traffic"]
            share, visits = sent["share_sent_on"], sent["cells_per_query"]
            print(f"| {d} | {sent['cells']} | {share:.1%} | {visits:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", type=int, nargs="?", help="30,000,000; 100,000 with --traffic")
    parser.add_argument("--matches", type=int, default=16)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=float, default=1.4, help="each worker's limit, in GB")
    parser.add_argument(
        "--reference-rows", type=int, nargs="+", default=[5_000_000], help="timed in memory"
    )
    parser.add_argument("--traffic", action="store_true")
    parser.add_argument("--cells", type=int, default=16, help="with --traffic")
    parser.add_argument("--dimensions", type=int, nargs="+", default=[2, 5, 10, 15])
    args = parser.parse_args()
    args.rows = args.rows or (100_000 if args.traffic else 30_000_000)
    with tempfile.TemporaryDirectory() as folder:
        (traffic if args.traffic else cost)(args, folder)


if __name__ == "__main__":
    main()
