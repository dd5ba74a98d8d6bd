"""Compare the compiler with the tests' interpreter on random programs, in value and gradient.

An even seed gives a program of any statements, and an odd one loops over the rows of matrices.
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path

import llvmlite.binding as llvm

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.random_checks import disagreement
from support.random_programs import PanelWriter, Writer

from instan.errors import InstanWarning


def count_faults(seeds):
    faults = 0
    for seed in seeds:
        try:
            fault = disagreement((Writer, PanelWriter)[seed % 2], seed)
        except Exception as error:  # the programs are valid, so any error is a finding
            fault = repr(error)
        if fault:
            faults += 1
            print(f"seed {seed}: {fault}", flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many programs to try")
    parser.add_argument("--avx2", action="store_true", help="compile for Haswell, on any later x86")
    options = parser.parse_args()
    if options.avx2:
        llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: "haswell", llvm.FeatureMap
    warnings.simplefilter("ignore", InstanWarning)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["INSTAN_CACHE"] = cache
        faults = count_faults(range(options.first, options.first + options.count))
    print(f"{faults} of {options.count} programs disagree, from seed {options.first}")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
