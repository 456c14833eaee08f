"""Time covdesc beside its peers: python -m benchmarks [--avx2] [SUITE...]"""

import argparse
import os
import subprocess
import sys
from importlib import import_module

SUITES = [
    *("networks", "images", "geometry", "materials", "objects", "detection", "video"),
    *("segmentation", "anomalies", "matrices", "library", "commands", "first_run", "kernels"),
]
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--avx2", action="store_true", help="hold us and the peers to AVX2")
    arguments = parser.parse_args()
    # A forced BLAS kernel would handicap the peers.
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    os.environ.update(AVX2 if arguments.avx2 else {})
    if len(suites := arguments.suites or SUITES) > 1:
        for suite in suites:
            subprocess.run(
                [sys.executable, "-m", "benchmarks", suite, *["--avx2"] * arguments.avx2],
                check=True,
            )
        return
    from benchmarks.timing import Row

    print(f"\n{suites[0]}\n\n{Row.HEADER}")
    for row in import_module(f"benchmarks.{suites[0]}").rows():
        print(row, flush=True)


main()
