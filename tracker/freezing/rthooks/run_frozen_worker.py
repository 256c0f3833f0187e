"""Runs before a frozen program, whose executable is also what `multiprocess` starts as a worker.

PyInstaller's own hook serves only the standard library's `multiprocessing`. Without this one, each worker
would run the whole program again.
"""


def _dispatch_worker() -> None:
    import re  # this file shares the program's global namespace
    import sys

    from multiprocess import resource_tracker, spawn

    marker = "--asmtrack-worker"  # the standard library's workers otherwise have the same arguments
    get_command_line = spawn.get_command_line
    spawn.get_command_line = lambda **handles: [*get_command_line(**handles), marker]
    if match := re.fullmatch(r"from multiprocess\.resource_tracker import main;main\((\d+)\)", sys.argv[-1]):
        resource_tracker.main(int(match[1]))
        sys.exit()
    if sys.argv[-1] == marker:
        sys.argv.pop()
        spawn._fixup_main_from_path = lambda path: None  # jobs are pickled by value, and there is no script
        spawn.freeze_support()


_dispatch_worker()
