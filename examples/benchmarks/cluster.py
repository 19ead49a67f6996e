"""Time one run on one and on two single-threaded Dask workers, and check that it gives the local run's bits.

python examples/benchmarks/cluster.py [--quick]
"""

import argparse
import time

import numpy as np
import sympy as sp
from distributed import Client, LocalCluster

import symdiff as sd

CHAINS = 4096


def heavy_tail() -> sd.Simulator:
    x, y = sp.symbols("x y")
    s = 1 + (x**2 + y**2) / 2
    return sd.compile(sd.Diffusion.gibbs(5 * sp.log(s), [x, y], sigma=sp.sqrt(s)), observe={"r2": x**2 + y**2})


def timed(simulator: sd.Simulator, steps: int, **where: object) -> tuple[sd.Run, float]:
    began = time.perf_counter()
    run = simulator.run([91, 111], step_size=0.1, steps=steps, chains=CHAINS, seed=0, progress=False, **where)
    return run, time.perf_counter() - began


def loopback_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard, the scheduler would serve its health routes on every interface.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="check that it works, on a run too short to time")
    seconds = 0.1 if parser.parse_args().quick else 10.0

    simulator, trial_steps = heavy_tail(), 10_000
    timed(simulator, 10)  # compiles
    steps = round(trial_steps * seconds / timed(simulator, trial_steps, threads=1)[1])
    local, local_seconds = timed(simulator, steps, threads=1)
    print(f"{CHAINS} chains, {steps:,} steps")
    print(f"one local thread  {local_seconds:6.2f} s")

    cluster_seconds = {}
    for workers in (1, 2):
        with loopback_cluster(workers) as cluster, Client(cluster) as client:
            client.run(timed, simulator, 10)  # each worker imports and loads the kernel
            run, cluster_seconds[workers] = timed(simulator, steps, executor=client)
        if not np.array_equal(run.final, local.final) or run.mean != local.mean:
            raise SystemExit(f"The run on {workers} workers differs from the local run.")
        print(f"Dask workers: {workers}   {cluster_seconds[workers]:6.2f} s, the same bits")
    print(f"two workers over one: {cluster_seconds[1] / cluster_seconds[2]:.2f}x")


if __name__ == "__main__":
    main()
