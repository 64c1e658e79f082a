"""The private parts of numba that we use. The disk cache is tried on a small package."""

import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.extending import is_jitted

import fpgame
from fpgame.compiled import borrowing, fused, outlined, prefetch, scale_and_add, subroutine

FORMULAS = """
from typing import NamedTuple
from fpgame.compiled import compiled, inlined

SCALE = 2.0
OFFSET = 100.0

class Pair(NamedTuple):
    first: float
    second: float

@inlined
def deep(x):
    return x + 1

@compiled
def formula(x):
    return SCALE * deep(x)
"""
KERNELS = """
import formulas
from formulas import formula
from fpgame.compiled import compiled

@compiled
def kernel(pair):
    return formula(pair.first) + formulas.OFFSET
"""
# Forgetting the modules makes new kernels, which know only what is on disk.
RUN = """
import importlib, sys
def run():
    for name in ("kernels", "formulas"):
        sys.modules.pop(name, None)
    kernel = importlib.import_module("kernels").kernel
    value = kernel(sys.modules["formulas"].Pair(first=3.0, second=5.0))
    return value, "cached" if kernel.stats.cache_hits else "compiled"
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "formulas.py").write_text(FORMULAS)
    (tmp_path / "kernels.py").write_text(KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    exec(RUN, names := {})
    return names["run"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("x + 1", "x + 2", (110, "compiled")),
        ("SCALE = 2.0", "SCALE = 3.0", (112, "compiled")),
        ("OFFSET = 100.0", "OFFSET = 200.0", (208, "compiled")),
        ("first: float\n    second: float", "second: float\n    first: float", (108, "compiled")),
        ("SCALE = 2.0", "# A comment.\nUNUSED = 1\nSCALE = 2.0", (108, "cached")),
    ],
)
def test_a_kernel_is_compiled_again_only_if_what_it_uses_changes(run, tmp_path, old, new, expected):
    assert run() == (108, "compiled")
    (tmp_path / "formulas.py").write_text(FORMULAS.replace(old, new))
    assert run() == expected


def test_another_process_finds_the_kernel(run, tmp_path):
    run()
    (tmp_path / "kernels.py").write_text("# Every line moves down.\n" + KERNELS)
    script = f"import sys; sys.path.append({str(tmp_path)!r})\n{RUN}\nprint(*run())"
    environment = os.environ | {"NUMBA_CACHE_DIR": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["108.0", "cached"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_an_empty_or_cut_file_is_compiled_again(run, tmp_path, suffix, share):
    run()
    files = list(tmp_path.glob(f"__pycache__/*.{suffix}"))
    assert files, "numba no longer keeps its cache where fpgame.compiled expects it"
    for file in files:
        os.truncate(file, int(share * file.stat().st_size))
    assert [run(), run()] == [(108, "compiled"), (108, "cached")]


def test_a_borrowing_kernel_has_numbas_reference_counting_switched_off():
    @borrowing
    def allocate():
        return np.zeros(1)

    with pytest.raises(Exception, match=r"NRT|Only accept returning of array"):
        allocate()


@pytest.mark.parametrize(("decorator", "stays_a_call"), [(subroutine, False), (outlined, True)])
def test_a_subroutine_is_translated_only_within_its_kernel(decorator, stays_a_call):
    @decorator
    def twice(x):
        return 2 * x

    kernel = numba.njit(lambda x: twice(x) + 1)
    assert kernel(3.0) == 7
    calls = re.findall(r"call.*twice", kernel.inspect_llvm(kernel.signatures[0]))
    assert bool(calls) == stays_a_call
    (alone,) = twice.overloads.values()
    assert alone.library.get_pointer_to_function(alone.fndesc.llvm_func_name) == 0 or stays_a_call


def test_a_subroutine_keeps_its_nans_although_its_first_caller_assumes_none():
    @subroutine
    def is_nan(x):
        return x != x

    loose = fused(lambda x: is_nan(x))
    assert not numba.njit(lambda x: loose(x))(1.0)
    assert numba.njit(lambda x: is_nan(x))(np.nan)


@pytest.mark.parametrize("lanes", [(0, 0, 0), np.zeros(3)], ids=["vector", "scalar"])
def test_numbas_code_generator_emits_the_instructions(lanes):
    @numba.njit
    def update(x, factors, terms, lanes):
        prefetch(x, 1)
        return scale_and_add(x, 1, factors, terms, 2, lanes)

    x = np.arange(5.0)
    count = update(x, np.arange(5.0), np.full(5, 10.0), lanes)
    expected = (3, [0, 12, 16, 22, 4]) if isinstance(lanes, tuple) else (1, [0, 12, 2, 3, 4])
    assert (count, x.tolist()) == expected
    assert "llvm.prefetch" in update.inspect_llvm(update.signatures[0])


def test_no_kernel_that_borrows_calls_one_that_counts_references():
    """The callee would inherit the caller's switch, and fail only if that is compiled first."""
    package = Path(fpgame.__file__).parent
    callers = []
    for path in package.rglob("*.py"):
        if "from fpgame.compiled import" in path.read_text(encoding="utf-8"):
            module = import_module(".".join(path.relative_to(package.parent).with_suffix("").parts))
            callers += [each for each in vars(module).values() if is_jitted(each)]
    borrowers = [each.py_func for each in callers if each.targetoptions.get("_nrt") is False]
    assert borrowers
    for function in borrowers:
        for callee in filter(is_jitted, map(function.__globals__.get, function.__code__.co_names)):
            options = callee.targetoptions
            assert options.get("_nrt") is False or options.get("inline") == "always", function


def test_only_one_module_reaches_into_numba():
    package = Path(fpgame.__file__).parent
    private = re.compile(r"numba\.(core|np|cpython)\b|llvmlite|targetoptions")
    users = [path.name for path in package.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert users == ["compiled.py"]


EVERY_METHOD = """
import json, fpgame

short = {"time.end": 0.2, "time.snapshots": 2, "learning.step": 0.1}
point = {"initial": {"shape": "point", "center": [1, 2]}}
few = {"solver.method": "agents", "agents.count": 12, "agents.replicates": 2}
cases = [
    ("residuals", {"solver.method": "fipy", "solver.cells": 8}),
    ("residuals", {"solver.method": "characteristics"} | point),
    ("residuals", {"solver.method": "kinetic"} | point),
    ("residuals", few),
    ("q-learning", few | {"agents.matching": "rounds"}),
    ("volunteers", few),
]
cases = [fpgame.load_case(name, short | keys) for name, keys in cases]
means = [fpgame.solve(case, density=False).mean_strategy[-1, 0] for case in cases]
"""


@pytest.mark.slow
def test_every_method_runs_without_the_compiler():
    script = EVERY_METHOD + "print(json.dumps(means))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", script]
    interpreted = json.loads(subprocess.check_output(command, env=environment))
    exec(EVERY_METHOD, names := {})
    assert interpreted == pytest.approx(names["means"], abs=1e-9)


def test_kernels_run_where_nothing_can_be_written(run, tmp_path, monkeypatch):
    # A file in place of a folder stops even root, whom permissions do not.
    (blocked := tmp_path / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(blocked))
    assert [run(), run()] == [(108, "compiled")] * 2
