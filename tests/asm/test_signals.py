import signal
import sys
import time

import pytest

from asm import signals


@pytest.fixture(autouse=True)
def restore_handlers(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    handlers = {number: signal.getsignal(number) for number in signals.STOP_SIGNALS}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_deferred_signal_is_delivered_once_after_the_block():
    steps = []
    with pytest.raises(KeyboardInterrupt), signals.defer_stop_signals():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            steps.append("continued")
    assert len(steps) == 2


def test_repeated_signal_interrupts_only_after_the_delay(monkeypatch):
    monkeypatch.setattr(signals, "FORCE_QUIT_DELAY", 3600)
    signals.install_interrupt_handler()
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)
    signal.raise_signal(signal.SIGTERM)
    monkeypatch.setattr(signals, "FORCE_QUIT_DELAY", -1)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGTERM)


def test_interrupt_in_a_finalizer_is_raised_again():
    class Resource:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    signals.install_interrupt_handler()
    with pytest.raises(KeyboardInterrupt):
        Resource()
        for _ in range(2000):
            time.sleep(0.01)
