"""Handling termination signals like Ctrl-C, so that `finally` blocks and context managers run."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_TERMINATION_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on the block's first SIGTERM or SIGHUP, if that signal has the default handler."""
    is_interrupted = False

    def raise_interrupt(*_: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted:  # `timeout` signals the process and then its group, which would abort the cleanup
            is_interrupted = True
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _TERMINATION_SIGNALS:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, raise_interrupt))
        yield
