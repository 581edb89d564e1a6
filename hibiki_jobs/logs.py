"""Structured logs: one JSON object a line, with whatever a call passed as `extra`."""

import json
import logging
import re
import sys
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path

FILE_BYTES = 20_000_000
OLD_FILES = 5

# Libraries quote URLs in their errors, and those may carry a password or a signature.
URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]*@")
URL_QUERY = re.compile(r"\?[\w.%-]+=[^\s\"']*")

STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
# Below warnings, these log signed requests, whole URLs or a line for every message.
CHATTY_LIBRARIES = (
    "boto3",
    "botocore",
    "celery",
    "httpcore",
    "httpcore2",
    "httpx",
    "httpx2",
    "kombu",
    "urllib3",
)


def redact(text: str) -> str:
    return URL_QUERY.sub("?***", URL_PASSWORD.sub("***@", text))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in STANDARD_FIELDS},
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        redacted = {k: redact(v) if isinstance(v, str) else v for k, v in fields.items()}
        return json.dumps(redacted, default=lambda value: redact(str(value)))


def configure_logging(level: str, file: Path | None = None) -> None:
    """Log to standard error, or else to a file that rotates."""
    handler = (
        RotatingFileHandler(file, maxBytes=FILE_BYTES, backupCount=OLD_FILES)
        if file
        else logging.StreamHandler(sys.stderr)
    )
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in CHATTY_LIBRARIES:
        logging.getLogger(name).setLevel(logging.WARNING)
    # Below this, it logs a WebSocket's key and all that is said over it.
    logging.getLogger("uvicorn").setLevel(max(logging.root.level, logging.INFO))
