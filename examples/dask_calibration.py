"""Calibrates on a Dask cluster, then quantizes here.

    python examples/dask_calibration.py model.onnx samples/ model.int8.onnx [--scheduler tcp://HOST:8786]

The workers need octile, and must see the model and the samples at the same paths.
"""

import argparse

from distributed import Client

import octile


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("output")
    parser.add_argument("--scheduler", help="its address; by default, two workers start on this machine")
    parser.add_argument("--shards", type=int, default=8)
    arguments = parser.parse_args()

    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(arguments.scheduler) if arguments.scheduler else Client(**local) as client:
        statistics = octile.calibrate(
            arguments.model,
            arguments.data,
            executor=client.get_executor(),
            shards=arguments.shards,
            samples="all",
            threads=1,  # for each task, since Dask runs one on each of a worker's threads
        )
    print(statistics)

    # With the data too, refining has samples to work on.
    result = octile.quantize(arguments.model, arguments.data, stats=statistics)
    result.save(arguments.output)
    print(result.report)


if __name__ == "__main__":
    main()
