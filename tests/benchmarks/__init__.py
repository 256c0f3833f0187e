"""Figures for the docs. Each module is one command: python -m tests.benchmarks.NAME"""

from pathlib import Path

lazy import asm

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
"""The research data, which lies beside the repository."""


def split_300w(data):
    """300-W's training faces, as a training and a validation set. The default model has seen neither."""
    return asm.load_dataset(data / "300w/train").split(0.05, seed=0)
