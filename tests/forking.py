"""Runs the command in a fork of a process that has already imported its libraries, which is most of a short run.

It is the real `main`, with its own process, folder, streams and exit status.
"""

import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

LIBRARIES = (
    "dmtool.api",
    "dmtool.cli.app",
    "numba.np.arrayobj",
    "numpy.ma",
)


def run_forked(arguments, folder, env, stdin):
    """Gives the exit status, standard output and standard error."""
    server = _server(
        json.dumps(
            {name: value for name, value in env.items() if name not in ("TMPDIR", "PYTEST_CURRENT_TEST")}
        )
    )
    with ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
        request = json.dumps([list(map(str, arguments)), str(folder), env["TMPDIR"]]).encode()
        read_end, write_end = os.pipe()
        os.write(write_end, stdin)
        os.close(write_end)
        socket.send_fds(server, [request], [read_end, *(output.fileno() for output in outputs)])
        os.close(read_end)
        status = int(server.recv(16))
        return status, *(
            os.pread(output.fileno(), os.fstat(output.fileno()).st_size, 0) for output in outputs
        )


@functools.cache
def _server(env):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        command, silent = [sys.executable, __file__, str(theirs.fileno())], subprocess.DEVNULL
        options = {
            "stdin": subprocess.PIPE,
            "stdout": silent,
            "stderr": silent,
            "pass_fds": [theirs.fileno()],
        }
        _server.processes = [
            *getattr(_server, "processes", []),
            subprocess.Popen(command, env=json.loads(env), **options),
        ]
    return ours


def _serve(connection):
    """Ends when the tests do. Only a fork returns."""
    while (request := socket.recv_fds(connection, 1 << 17, 3))[0]:
        if not (child := os.fork()):
            connection.close()
            os.setsid()
            for number, descriptor in enumerate(request[1]):
                os.dup2(descriptor, number)
                os.close(descriptor)
            return json.loads(request[0])
        for descriptor in request[1]:
            os.close(descriptor)
        connection.send(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])).encode())
    sys.exit()


if __name__ == "__main__":
    from contextlib import suppress

    sys.path.pop(0)  # This folder has a package named io.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As `main` sets it before NumPy loads.
    for library in LIBRARIES:
        with suppress(ImportError):
            __import__(library)
    sys.argv[1:], folder, os.environ["TMPDIR"] = _serve(socket.socket(fileno=int(sys.argv[1])))
    tempfile.tempdir = None
    os.chdir(folder)
    sys.modules["dmtool.cli.app"].main()
