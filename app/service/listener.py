"""The service's socket."""

import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from app.service.settings import ServiceSettings
from cuilink.errors import OptionError


@contextmanager
def bound(settings: ServiceSettings) -> Iterator[socket.socket]:
    """Not yet listening: while the index loads, a proxy is refused at once and tries another replica."""
    with _explained(settings):
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if not (ipaddress.ip_address(address[0]).is_loopback or settings.api_keys or settings.no_auth):
            raise OptionError(
                f"Other machines can reach {settings.host}. "
                "Set CUILINK_API_KEYS, or pass --no-auth (CUILINK_NO_AUTH=1) to serve without keys."
            )
        listener = socket.socket(family, kind, protocol)
    with listener:
        with _explained(settings):
            if os.name == "posix":  # On Windows, the option would let two servers share a port.
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        yield listener


def listen(listener: socket.socket, settings: ServiceSettings) -> None:
    with _explained(settings):
        listener.listen()


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _explained(settings: ServiceSettings) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise OptionError(
            f"Cannot listen on {settings.host}, port {settings.port}: {getattr(error, 'strerror', error)}. "
            "Choose another --host or --port."
        ) from None
