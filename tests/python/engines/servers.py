"""Locate the installed engines and stand-ins, and run a server on loopback."""

import socket
import subprocess
import time

from dbt_project import REPOSITORY_ROOT

LOOPBACK = "127.0.0.1"
# Trino needs about ten seconds on an idle machine.
START_TIMEOUT_SECONDS = 180
POLL_SECONDS = 0.1
LOG_TAIL_LENGTH = 4000


def get_installed_path(relative_path):
    """Return the absolute path of a program or directory that the Makefile installs in the repository."""
    path = REPOSITORY_ROOT / relative_path
    assert path.exists(), f"These tests need {relative_path}. Run: make engines"
    return path


def find_free_port():
    """Return a TCP port on loopback that is not in use."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """A server process. The constructor returns once the process has logged `ready_message`."""

    def __init__(self, command, directory, ready_message):
        log_path = directory / "server.log"
        with log_path.open("w") as log_file:
            self.process = subprocess.Popen(command, cwd=directory, stdout=log_file, stderr=subprocess.STDOUT)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while ready_message not in log_path.read_text(errors="replace"):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                log_tail = log_path.read_text(errors="replace")[-LOG_TAIL_LENGTH:]
                raise RuntimeError(f"{command[0]} did not start:\n{log_tail}")
            time.sleep(POLL_SECONDS)

    def stop(self):
        """Kill the process, and wait until it has exited."""
        self.process.kill()
        self.process.wait()
