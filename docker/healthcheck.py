"""Exits with 0 when the service in this container can answer."""

import os
import sys
from http.client import HTTPConnection

connection = HTTPConnection("127.0.0.1", int(os.environ.get("CUILINK_PORT") or 8000), timeout=5)
try:
    connection.request("GET", "/ready")
    sys.exit(connection.getresponse().status != 200)
except OSError as error:
    sys.exit(f"Not ready: {error}")
