"""Runs examples/onnxruntime_table.py under ONNX Runtime's calibrator and under octile, with only the import changed.

    python benchmarks/compat_onnxruntime.py model.onnx photos/ [--count 40] [--long 4000]

It then runs many more photos through octile, and through plain inference with the same reader, and shows memory over
time. Each run is a process of its own, and is ended if it passes --max-memory. It needs onnx, pillow and psutil.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "onnxruntime_table.py"
OUR_IMPORT = "from octile.compat import onnxruntime as quantization"
PEER_IMPORT = "from onnxruntime import quantization"
INFERENCE = """
    import onnxruntime
    arguments = parse()
    session = onnxruntime.InferenceSession(str(arguments.model), providers=[arguments.provider])
    for reader in readers(arguments):
        for feed in reader:
            session.run(None, feed)
"""
POINTS = 8


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    memory: list[int]  # resident bytes, 20 times a second
    failure: str

    def __str__(self) -> str:
        step = max(1, -(-len(self.memory) // POINTS))
        course = " ".join(f"{max(self.memory[i : i + step]) / 1e6:.0f}" for i in range(0, len(self.memory), step))
        times = f"{self.seconds:8.1f} s ({self.cpu_seconds:.1f} s of CPU)"
        return f"{times}  peak {max(self.memory) / 1e6:6.0f} MB  over time: {course}  {self.failure}"


def scripts() -> dict[str, str]:
    ours = EXAMPLE.read_text()
    if ours.count(OUR_IMPORT) != 1:
        raise SystemExit(f"{EXAMPLE} no longer has the line '{OUR_IMPORT}'")
    peer = ours.replace(OUR_IMPORT, PEER_IMPORT)
    return {"octile": ours, "onnxruntime": peer, "inference": peer.replace("\n    main()\n", INFERENCE)}


def run(script: str, count: int, arguments: argparse.Namespace) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_text(script)
        words = [arguments.model, arguments.photos, "--output", folder, "--count", count, "--stride", arguments.stride]
        words += ["--batch", arguments.batch, "--size", arguments.size]
        start, cpu, memory, failure = time.perf_counter(), 0.0, [0], ""
        command = [sys.executable, str(Path(folder, "script.py")), *map(str, words)]
        log = Path(folder, "log")
        with log.open("w") as output, psutil.Popen(command, stdout=output, stderr=output) as process:
            while process.poll() is None:
                memory.append(process.memory_info().rss)
                cpu = sum(process.cpu_times()[:2])
                if memory[-1] > arguments.max_memory * 1e9:
                    failure = f"ended at {arguments.max_memory:g} GB"
                    process.kill()
                time.sleep(0.05)
        if process.returncode != 0 and not failure:
            failure = f"failed with status {process.returncode}: {log.read_text().strip()[-300:]}"
        return Run(time.perf_counter() - start, cpu, memory, failure)


def compare(names: tuple[str, str], count: int, arguments: argparse.Namespace) -> bool:
    print(f"{count} photos, {arguments.stride} for each call of collect_data")
    runs = []
    for name in names:
        runs.append(run(scripts()[name], count, arguments))
        print(f"  {name:12}{runs[-1]}", flush=True)
    if not any(each.failure for each in runs):
        print(f"  octile takes {runs[0].seconds / runs[1].seconds:.2f} times as long as {names[1]}")
    return not runs[0].failure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, help="with one image input, NHWC or NCHW")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=40, help="photos for the run beside the peer; 0 skips it")
    parser.add_argument("--long", type=int, default=4000, help="photos for the run beside inference; 0 skips it")
    parser.add_argument("--stride", type=int, default=20)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--max-memory", type=float, default=0.7 * psutil.virtual_memory().available / 1e9, help="GB")
    arguments = parser.parse_args()
    plans = [(("octile", "onnxruntime"), arguments.count), (("octile", "inference"), arguments.long)]
    passed = [compare(names, count, arguments) for names, count in plans if count]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
