"""How the process ends: statuses, error messages and signals."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dmtool.errors import InputError, RunError, without_secrets

NOT_MET, BAD_INPUT, FAILED, CLOSED_PIPE = 1, 2, 3, 141
PATIENCE_SECONDS = 0.3
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

_bus_handlers: list[Any] = []  # Keeps them alive.


class Stopped(BaseException):
    """Unwinds the run, so that workers, scratch files and unfinished outputs go."""

    def __init__(self, status: int) -> None:
        self.status = status


@contextmanager
def exit_statuses() -> Iterator[None]:
    _handle_signals(_stop)
    sys.unraisablehook = _stop_again
    threading.excepthook = _report_in_thread
    _watch_for_signals()
    if any("://" in argument for argument in sys.argv):  # Typer quotes arguments in its own messages.
        write = sys.stderr.write
        sys.stderr.write = lambda text: write(without_secrets(text) if isinstance(text, str) else text)  # type: ignore[method-assign]
    status = 0
    try:
        yield
    except SystemExit as exit:
        status = exit.code if isinstance(exit.code, int) else 0
    except Stopped as stop:
        status = stop.status
    except InputError as error:
        status = _complain(BAD_INPUT, error.args[0])
    except RunError as error:
        status = _complain(FAILED, error)
    except MemoryError:
        status = _complain(FAILED, "out of memory; try fewer --workers")
    except OSError as error:
        status = _complain(
            FAILED, f"{error.filename}: {error.strerror}" if error.filename else str(error) or repr(error)
        )
    except Exception:
        status = _complain(FAILED, f"internal fault\n{traceback.format_exc()}")
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)  # All is cleaned up, and unloading numba would take a tenth of a second.


def explain_bus_errors(check_inputs: Callable[[], None]) -> None:
    """Reading a mapped file that was cut short raises SIGBUS. Python's own handlers run too late for that."""
    import ctypes

    def explain(number: int) -> None:
        try:
            check_inputs()
        except InputError as error:
            _abandon(_complain(BAD_INPUT, error.args[0]))
        _abandon(_complain(FAILED, "a mapped file could not be read; it was cut short, or its disk failed"))

    if sys.platform != "win32":
        _bus_handlers.append(ctypes.CFUNCTYPE(None, ctypes.c_int)(explain))
        ctypes.CDLL(None).signal(int(signal.SIGBUS), _bus_handlers[-1])


def _complain(status: int, message: object) -> int:
    with suppress(OSError):
        print(without_secrets(f"dmtool: {message}"), file=sys.stderr)
    return status


def _handle_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed.
            signal.signal(number, handler)


def _watch_for_signals() -> None:
    """Python handles a signal only between kernels. So a thread ends the run, if the main one is slow to."""
    if sys.platform != "win32":
        heard, told = os.pipe()
        os.set_blocking(told, False)
        signal.set_wakeup_fd(told, warn_on_full_buffer=False)
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # The thread inherits this.
        threading.Thread(target=_stop_if_stuck, args=(heard,), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _stop_if_stuck(heard: int) -> None:
    while (number := os.read(heard, 1)[0]) not in _STOP_SIGNALS:
        pass
    time.sleep(PATIENCE_SECONDS)
    if signal.getsignal(number) is _stop:
        _abandon(128 + number)


def _abandon(status: int) -> None:
    """Ends a run that cannot unwind."""
    import multiprocessing

    from dmtool.engine.leftovers import release_all

    for worker in multiprocessing.active_children():
        worker.kill()
    release_all()
    with suppress(OSError):
        os.write(2, b"\x1b[?25h\n" * os.isatty(2))  # Progress bars hide the cursor.
    os._exit(status)


def _report_in_thread(failure: Any) -> None:
    if failure.exc_type is not MemoryError:  # The engine notices that, and the run ends with one message.
        threading.__excepthook__(failure)


def _stop(number: int, frame: object) -> None:
    _handle_signals(lambda *_: None)  # A second Ctrl-C must not break off the clean-up.
    raise Stopped(128 + number)


def _stop_again(unraisable: Any) -> None:
    """Python drops an exception raised inside a finaliser or a C callback, so the signal is sent anew."""
    if isinstance(unraisable.exc_value, Stopped):
        _handle_signals(_stop)
        threading.Timer(0.01, os.kill, (os.getpid(), unraisable.exc_value.status - 128)).start()
    else:
        sys.__unraisablehook__(unraisable)
