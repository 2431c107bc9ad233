"""Whatever is printed, journalled or sent to MLflow passes through here."""

import os
import re
from urllib.parse import unquote

_URI_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*:)(\S+)(?=@)")
_URI_TOKEN = re.compile(r"(https?://)[^/:@\s]+(?=@)")
_QUERY_SECRET = re.compile(r"(?i)([?&][\w-]*(?:password|token|secret|signature)=)[^&\s'\"]+")
_SECRET_NAME = re.compile("SECRET|PASSWORD|TOKEN$")
_SHORTEST_SECRET = 8  # a shorter one, such as "true", would blank ordinary words


def redacted(text: str) -> str:
    text = _QUERY_SECRET.sub(r"\1***", _URI_TOKEN.sub(r"\1***", _URI_PASSWORD.sub(r"\1***", text)))
    for name, value in os.environ.items():
        in_uri = _URI_PASSWORD.search(value)
        secret = unquote(in_uri[2]) if in_uri else value if _SECRET_NAME.search(name) else ""
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text
