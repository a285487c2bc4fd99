"""Sidecart commands as child processes that never outlive their parent."""

import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.broker import LOOPBACK

COMMAND = (sys.executable, "-m", "sidecart.streams")
GRACE_SECONDS = 20


class Child:
    """It stays in the parent's process group, so that the terminal's Ctrl-C and hang-up reach it too."""

    def __init__(self, arguments: list[str], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.name, self.log = arguments[0], log
        with log.open("ab") as out:
            self.process = subprocess.Popen(
                [*COMMAND, *arguments], stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=env
            )

    def check(self) -> None:
        if self.process.poll() is not None:
            last_words = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SidecartError(f"the {self.name} exited with {self.process.returncode}: {last_words}")

    def wait_for_port(self, port: int) -> None:
        while True:
            self.check()
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, port)) == 0:
                    return
            time.sleep(0.1)

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.process.kill()
        return self.process.wait()
