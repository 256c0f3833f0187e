"""Imports numba without the parts that no kernel uses, which shortens the command's start-up."""

import sys

_DEFERRED_IMPORTS = {
    ("numba", "numba"),  # from numba import experimental
    ("numba", "numba.np.ufunc"),
    ("numba", "numba.typed"),
    ("numba", "numba.core.withcontexts"),
    ("numba.core.entrypoints", "importlib"),
}
"""(importing module, imported module). Each still loads on first use."""


def import_numba() -> None:
    """Import numba. It then reads no .numba_config.yaml, and no plug-ins until `enable_numba_plugins`."""
    if "numba" in sys.modules:
        return
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.modules.setdefault("yaml", None)  # type: ignore[arg-type]
    sys.set_lazy_imports_filter(lambda importer, name, _: (importer, name) in _DEFERRED_IMPORTS)
    sys.set_lazy_imports("all")
    try:
        from numba.core import entrypoints
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)
        if sys.modules["yaml"] is None:
            del sys.modules["yaml"]
    entrypoints._already_initialized = True  # or the first call scans every installed distribution


def enable_numba_plugins() -> None:
    if entrypoints := sys.modules.get("numba.core.entrypoints"):
        entrypoints._already_initialized = False  # type: ignore[attr-defined]
