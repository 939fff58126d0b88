"""Shared benchmark code: parts, target checks, baselines and an optional independent scorer."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import playprint
from playprint import Design

# No search draws its players from this seed.
EVALUATION_SEED = 271_828
CACHE_DIRECTORY = Path(__file__).parents[1] / ".cache"
# The latest version with wheels for NumPy 1.23, which ADOpy's environment pins.
BASELINE_PYTHON_VERSION = "3.11"


class Benchmark:
    """Runs the parts named on the command line, and exits non-zero if a target is missed.

    Each item of `options` adds a command-line option, given by its default or else by its type.
    """

    def __init__(
        self, description: str, parts: dict[str, Callable[["Benchmark"], None]], **options: object
    ) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
        parser.add_argument(
            "--reference", type=Path, help="a directory with referee.py, examples/ and data/"
        )
        parser.add_argument("--seeds", type=int, help="fewer seeds than usual, for a trial")
        for name, default in options.items():
            option_type, default = (
                (default, None) if callable(default) else (type(default), default)
            )
            parser.add_argument(
                f"--{name}", type=option_type, default=default, help=f"default: {default}"
            )
        self.options = parser.parse_args()
        if unknown := set(self.options.parts) - parts.keys():
            parser.error(f"there is no part called {min(unknown)}")
        self.parts, self.has_failed = parts, False

    def run(self, one_torch_thread: bool = True) -> None:
        if one_torch_thread:
            import torch  # lazy, so that it does not inflate other benchmarks' peak memory

            torch.set_num_threads(1)
        for name in self.options.parts or self.parts:
            print(f"\n{name}", flush=True)
            self.parts[name](self)
        sys.exit(self.has_failed)

    def get_seeds(self, default_count: int) -> range:
        """Return held-out seeds: as many as --seeds specifies, or else `default_count`."""
        return range(100, 100 + (self.options.seeds or default_count))

    def check(
        self, label: str, value: float, low: float | None = None, high: float | None = None
    ) -> None:
        is_met = (low is None or value >= low) and (high is None or value <= high)
        self.has_failed |= not is_met
        bounds = [
            f"{sign} {bound:g}" for sign, bound in (("≥", low), ("≤", high)) if bound is not None
        ]
        target = f" (target {', '.join(bounds)}: {'met' if is_met else 'SHORT'})" if bounds else ""
        print(f"  {label}: {value:.4g}{target}", flush=True)

    def run_referee(self, subcommand: str, design: Design, *arguments: object) -> str:
        with tempfile.TemporaryDirectory() as directory:
            design.save(file := Path(directory) / "design.json")
            command = [
                sys.executable,
                self.options.reference / "referee.py",
                subcommand,
                file,
                *arguments,
            ]
            return subprocess.check_output(list(map(str, command)), text=True)

    def score(self, design: Design) -> dict[str, float]:
        """Score `design` on 20,000 new players, with the referee if possible, else `evaluate`."""
        if self.options.reference and not design.adaptive:
            return json.loads(self.run_referee("score", design, "--seed", EVALUATION_SEED))
        return playprint.evaluate(design, seed=EVALUATION_SEED).flatten()


def ensure_baseline_python(name: str, *requirements: str) -> Path:
    """Return the interpreter of the virtual environment `.cache/<name>`, creating it if needed.

    oTree, ADOpy and Operon do not install on the Python version that Playprint requires, so the
    environment is created with the interpreter in the environment variable `BASELINE_PYTHON`.
    """
    environment_directory = CACHE_DIRECTORY / name
    python, marker = environment_directory / "bin/python", environment_directory / "installed"
    specification = " ".join(requirements)
    if python.exists() and marker.exists() and marker.read_text() == specification:
        return python
    remedy = f"Set BASELINE_PYTHON to a Python {BASELINE_PYTHON_VERSION} interpreter."
    if not (configured_python := os.environ.get("BASELINE_PYTHON")):
        sys.exit(f"{name} needs an older Python than Playprint. {remedy}")
    if not (base_python := shutil.which(configured_python)):
        sys.exit(f"BASELINE_PYTHON={configured_python} is not an executable. {remedy}")
    try:
        subprocess.run([base_python, "-m", "venv", "--clear", environment_directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    except subprocess.CalledProcessError:
        sys.exit(f"Installing {specification} with {base_python} failed; see above. {remedy}")
    marker.write_text(specification)
    return python
