"""How the process ends: statuses, error messages and signals."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dmtool.errors import InputError, RunError

NOT_MET, BAD_INPUT, FAILED, CLOSED_PIPE = 1, 2, 3, 141
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(BaseException):
    """Unwinds the run, so that workers, scratch files and unfinished outputs go."""

    def __init__(self, status: int) -> None:
        self.status = status


@contextmanager
def exit_statuses() -> Iterator[None]:
    _handle_signals(_stop)
    sys.unraisablehook = _stop_again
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
        status = _complain(FAILED, f"{error.filename}: {error.strerror}" if error.filename else error)
    except Exception:
        status = _complain(FAILED, f"internal fault\n{traceback.format_exc()}")
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    os._exit(status)  # All is cleaned up, and unloading numba would take a tenth of a second.


def _complain(status: int, message: object) -> int:
    with suppress(OSError):
        print(f"dmtool: {message}", file=sys.stderr)
    return status


def _handle_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup is obeyed.
            signal.signal(number, handler)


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
