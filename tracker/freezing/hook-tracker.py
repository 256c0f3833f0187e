"""Models and pages are package data, and commands are imported by name."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

datas = collect_data_files("tracker", excludes=["freezing", "models"])
datas += collect_data_files("tracker.models", excludes=["face68_300w.asm"])
hiddenimports = ["tracker.models", *collect_submodules("tracker.cli.commands")]
excludedimports = ["distributed", "jax", "optax"]
