"""Listening, until a signal asks to stop."""

import ipaddress
import socket
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from .. import signals
from ..errors import InputError
from ..log import log
from .app import Service


def serve(service: Service, host: str, port: int) -> None:
    """Requests that have been accepted are answered before this returns."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot listen on {host}, port {port}: {reason}") from None
    # Connections inherit it. Without it, each answer's body would wait 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(service.app(), log_level="warning", lifespan="off"))
    address, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(address).is_loopback and not service.api_key:
        log.warning("anyone who can reach this machine can use the server; --api-key limits that")
    pairs = ", ".join(f"{source} to {target}" for source, target in service.translators)
    with listener, signals.handling(lambda *_: setattr(server, "should_exit", True)):
        log.info(f"serving {pairs} at http://{f'[{host}]' if ':' in host else host}:{port}/")
        with ThreadPoolExecutor(1) as thread:
            listening = thread.submit(server.run, [listener])
            listening.add_done_callback(lambda _: service.batcher.close())
            service.batcher.translate_until_closed()
            listening.result()
