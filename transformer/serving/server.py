"""Listening, until a signal asks to stop."""

import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from .. import signals
from ..errors import InputError
from ..log import log
from .access import Access
from .app import make_app
from .detection import load_identifier
from .service import Service

BACKLOG = 2048  # connections that have not been accepted yet


class Server:
    """A service on a port. Connections can be made at once, and are answered during `run`.

    Args:
        service: The models and their limits.
        access: Who may use them.
        host: The address to listen on.
        port: The port, or 0 for a free one.
    """

    def __init__(self, service: Service, access: Access, host: str, port: int) -> None:
        load_identifier()  # now, or the first request that needs it would wait
        self._service = service
        self._listener = _listen(host, port)
        config = uvicorn.Config(make_app(service, access), log_level="warning", lifespan="off")
        self._uvicorn = uvicorn.Server(config)

        address, self.port = self._listener.getsockname()[:2]
        self.url = f"http://[{host}]:{self.port}/" if ":" in host else f"http://{host}:{self.port}/"
        if not ipaddress.ip_address(address).is_loopback and not access.api_key:
            log.warning(
                "anyone who can reach this machine can use the server; --api-key limits that"
            )

    def run(self) -> None:
        """Serve until `stop` or a signal. Requests that have been accepted are answered first.

        The models run in this thread, and the event loop in another.
        """
        scheduler = self._service.scheduler
        with (
            self._listener,
            signals.handling(lambda number, frame: self.stop()),
            ThreadPoolExecutor(1) as thread,
        ):
            log.info(f"serving {self._service.directions} at {self.url}")
            listening = thread.submit(self._uvicorn.run, [self._listener])
            listening.add_done_callback(lambda _: scheduler.close())
            scheduler.run()
            listening.result()

    def stop(self) -> None:
        """Stop listening. This may be called from any thread, and returns at once."""
        self._uvicorn.should_exit = True


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot listen on {host}, port {port}: {reason}") from None
    # Connections inherit it. Without it, each answer's body would wait 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
