"""The commands in the documentation's code blocks, run as they are written there."""

import re
import shlex
import subprocess
from pathlib import Path

from sidecart.streams.demo.processes import COMMAND, Child
from tests.support.shop import PATIENCE

ROOT = Path(__file__).parents[2]
LONG_LIVED = ("broker", "worker", "learner", "gateway", "tail")


class Page:
    """Commands run in the shop's folder, with its settings. `replacements` are for addresses and ports."""

    def __init__(self, name, replacements):
        self.text, self.shop, self._replacements, self.unrun = (ROOT / name).read_text(), None, replacements, {}
        for heading, body in re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#+ |\Z)", self.text, re.M | re.S):
            blocks = "".join(re.findall(r"^```sh\n(.*?)^```", body, re.M | re.S)).replace("\\\n", "")
            if commands := [line for line in blocks.splitlines() if line.startswith(("sidecart ", "echo "))]:
                self.unrun[heading] = commands

    def run(self, heading, beginning="", ok=True):
        """The section's next command, which must begin with these words. Gives its output, or its running process."""
        line = self.unrun[heading].pop(0)
        if not self.unrun[heading]:
            del self.unrun[heading]
        for written, actual in self._replacements.items():
            line = line.replace(written, actual)
        program, *arguments = shlex.split(line, comments=True)
        assert " ".join([program, *arguments]).removeprefix("sidecart ").startswith(beginning), line
        env = self.shop and self.shop.env()
        if arguments[0] in LONG_LIVED:
            child = Child(arguments, Path(f"{arguments[0]}-{sum(map(len, self.unrun.values()))}.log").absolute(), env)
            if self.shop:
                self.shop.children.append(child)
            return child
        line = line.replace("sidecart", shlex.join(COMMAND), 1)
        done = subprocess.run(["sh", "-c", line], capture_output=True, text=True, env=env, timeout=PATIENCE)
        assert ok is None or (done.returncode == 0) == ok, done.stdout + done.stderr
        return done.stdout + done.stderr
