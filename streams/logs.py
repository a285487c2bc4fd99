"""Logging to standard error, as text or as a JSON object a line."""

import json
import logging
import os
from datetime import UTC, datetime

LIBRARIES = ("kafka", "aiokafka", "faust", "mode", "asyncio")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def set_up(log_format: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonLines() if log_format == "json" else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("sidecart").setLevel(logging.INFO)
    # The clients log each retry; what matters of it is said once, by Sidecart.
    for library in () if os.environ.get("SIDECART_DEBUG") else LIBRARIES:
        logging.getLogger(library).setLevel(logging.CRITICAL)
