"""Commands in processes of their own, forked from a server that has already imported torch.

That saves seconds at each start. Such a process has its own id, signals, limits and exit status.
A test of imports, of standard streams or of Python's exit needs `helpers.spawn` instead.
"""

import atexit
import multiprocessing
import os
import signal
import sys
import tempfile

from transformer.tools.main import run

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.preloaded"])


class Forked:
    """The command `h5nmt *arguments`, started after the Python code `prelude`.

    It has the methods of `subprocess.Popen` that tests use. Only its standard error is kept.
    """

    def __init__(self, *arguments, prelude="", env=None):
        self.stderr = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        job = list(map(str, arguments)), prelude, os.environ | (env or {}), self.stderr.name
        self._process = _context.Process(target=_run_command, args=job)
        self._process.start()
        atexit.register(self.kill)  # a failed test may leave it running

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise TimeoutError(f"still running after {timeout} s: {self.stderr.read()}")
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        with self.stderr:
            return None, self.stderr.read()

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self._process.kill()


def _run_command(arguments, prelude, env, error_file):
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.dup2(os.open(error_file, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["h5nmt", *arguments]
    exec(prelude, {"__name__": "__main__"})
    run()
