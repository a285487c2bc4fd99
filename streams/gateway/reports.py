"""Making the report for the gateway.

It reads whole topics, which takes seconds of CPU and much memory. In a thread that would hold up every list, so it is
made by a process of its own: this module, run as a program, with the settings and the query on its standard input.
"""

import asyncio
import os
import sys
from contextlib import suppress

import msgspec

from sidecart.streams.errors import SidecartError
from sidecart.streams.gateway.messages import Refusal, ReportQuery
from sidecart.streams.operate.report import Period, report_on_topics
from sidecart.streams.settings import Settings

REPORT_SECONDS = 300
NICENESS = 10


class Reports:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._turn = settings, asyncio.Lock()

    async def make(self, query: ReportQuery) -> bytes:
        """One at a time. The process is ended if the caller leaves."""
        _period(self._settings, query)  # A bad query is refused before anything is started.
        async with self._turn:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
            )
            try:
                async with asyncio.timeout(REPORT_SECONDS):
                    output, _ = await process.communicate(msgspec.json.encode((self._settings, query)))
            except TimeoutError:
                raise Refusal(503, f"the report took over {REPORT_SECONDS} s: give a later `from`") from None
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        if process.returncode:
            raise Refusal(503, f"the report could not be made: {output.decode() or 'the log says why'}")
        return output


def _period(settings: Settings, query: ReportQuery) -> Period:
    return Period.of(query.first, query.to, query.timezone or settings.input.timezone)


def _main() -> None:
    os.nice(NICENESS)
    settings, query = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Settings, ReportQuery])
    try:
        sys.stdout.buffer.write(msgspec.json.encode(report_on_topics(settings, _period(settings, query))))
    except SidecartError as error:
        print(error, end="")
        sys.exit(1)


if __name__ == "__main__":
    _main()
