"""Model files name their classes as strings, and the kernel cache hashes the compiler's sources."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("asm.appearance") + collect_submodules("asm.detection")
excludedimports = ["jax", "optax"]
module_collection_mode = "pyz+py"
