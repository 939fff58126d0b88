"""`playprint serve`: prepare the database, supervise a worker and serve requests."""

import gc
import socket
import sys
from contextlib import nullcontext
from functools import partial
from threading import Thread

import torch
import uvicorn

from playprint.core.errors import InputError
from playprint_app.accounts.service import invite_first_user
from playprint_app.composition import (
    collect_withdrawal_handlers,
    create_app,
    create_feedback_resources,
)
from playprint_app.db.database import OUTAGE_ERRORS, log_outage
from playprint_app.db.migrations import open_database
from playprint_app.designs.service import seed_library
from playprint_app.retention.maintenance import start_maintenance
from playprint_app.runtime.allocator import configure_allocator
from playprint_app.runtime.forked_process import ForkedProcess
from playprint_app.runtime.settings import Settings
from playprint_app.runtime.worker import supervise_worker
from playprint_app.studies.participation.feedback import FeedbackResources
from playprint_app.studies.participation.warm_up import WarmUp

# While the event loop is busy, another thread waits this long for the GIL after each PyTorch
# operation or query. The default is 5 ms.
SWITCH_SECONDS = 0.0003
# Net allocations between collections. At the default, each one promotes the requests in flight.
GC_THRESHOLD = 20_000


def run_server(settings: Settings) -> None:
    """Run the web server with `settings` until it is interrupted."""
    gc.set_threshold(GC_THRESHOLD)
    torch.set_num_threads(1)  # requests use small tensors, and other processes need the other cores
    feedback_process = ForkedProcess(partial(_prepare_feedback_process, settings))
    feedback_process.start()
    configure_allocator()
    sys.setswitchinterval(SWITCH_SECONDS)
    listener = _open_listener(settings)
    db = open_database(settings)
    try:
        seed_library(db)
    except OUTAGE_ERRORS as error:  # on a full disk, researchers can still download their data
        log_outage(error, "The library designs could not be saved")
    start_maintenance(db, settings.data_dir, collect_withdrawal_handlers())
    app = create_app(settings, db, feedback_process=feedback_process)
    warm_up = WarmUp(db, app.state.templates, app.state.feedback_renderer)
    Thread(target=warm_up.run_forever, name="warm-up", daemon=True).start()
    config = uvicorn.Config(
        app,
        forwarded_allow_ips=settings.trusted_proxies,
        access_log=False,  # it would record IP addresses, tokens and recruiter ids
        log_level="warning",
        server_header=False,
        ws="none",  # otherwise it imports any WebSocket library that is installed
        timeout_graceful_shutdown=5,
    )
    url = _format_url(settings.host, listener.getsockname()[1])
    with supervise_worker(settings) if settings.worker else nullcontext():
        print(f"Playprint is running at {url}", flush=True)
        if token := invite_first_user(db):
            join_url = f"{settings.public_url or url}/join/{token}"
            print(f"Create the first account at {join_url}", flush=True)
        uvicorn.Server(config).run([listener])


def _prepare_feedback_process(settings: Settings) -> FeedbackResources:
    configure_allocator()
    return create_feedback_resources(settings)


def _open_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(f"{error.strerror}; choose another --host or --port") from None


def _format_url(host: str, port: int) -> str:
    host = "localhost" if host in ("0.0.0.0", "::") else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
