"""Serve an index over HTTP; without one, the starter vocabulary."""

import argparse
import logging

from app.settings import IndexSettings, add_index_arguments

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_arguments(parser)
    parser.add_argument("--host", help="address to listen on (CUILINK_HOST; default 127.0.0.1)")
    parser.add_argument("--port", type=int, help="0 picks a free one (CUILINK_PORT; default 8000)")
    parser.add_argument(
        "--workers", type=int, help="processes that share the index (CUILINK_WORKERS; default 1)"
    )
    parser.add_argument(
        "--no-auth",
        action="store_true",
        default=None,
        help="serve beyond loopback without CUILINK_API_KEYS (CUILINK_NO_AUTH)",
    )


def run(args: argparse.Namespace) -> int:
    from app.service.listener import bound, listen, url_of
    from app.service.logs import configure_logging
    from app.service.settings import ServiceSettings
    from cuilink.llm import LlmSettings

    settings = ServiceSettings.from_env(
        host=args.host, port=args.port, workers=args.workers, no_auth=args.no_auth
    )
    index, llm = IndexSettings.from_args(args), LlmSettings.from_env()
    with bound(settings) as listener:
        index = index.model_copy(update={"index": index.folder()})
        configure_logging(settings.log_level)

        def on_ready() -> None:
            listen(listener, settings)
            fields = {"url": url_of(listener), "workers": settings.workers, "keys": len(settings.api_keys)}
            logger.info("Serving on %s", fields["url"], extra={"fields": fields})

        if settings.workers == 1:
            from app.service.worker import work

            work(listener, settings, index, llm, on_ready)
        else:
            from app.service.supervisor import supervise

            supervise((listener, settings, index, llm), on_ready)
    return 0
