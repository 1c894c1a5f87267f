"""The default methods need nothing but plain Python from numba."""

import os
import subprocess
import sys

JOB = """
import sys, numpy, phasewatch
cube = numpy.random.default_rng(0).normal(size=(7, 25, 2))
cube[-1, 10:, 0] += 50
summary = phasewatch.fit(cube[:6]).monitor(cube[6:]).summary
print(summary["alarm"][0], "phasewatch.detect.neighbour_kernel" in sys.modules)
"""


def test_a_default_fit_runs_uncompiled_and_without_the_neighbour_kernel():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", JOB], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr
