"""Starts a Ray on this machine, or joins a cluster."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from covey.errors import InputError
from covey.reports.terminal import counted

CONNECT_TIMEOUT_S = 5
OBJECT_STORE_BYTES = 100_000_000  # local runs write straight to their folders, so little passes through it


def private_environment(home: Path) -> dict[str, str]:
    """For Ray processes that listen on loopback alone and contact nothing else. `home` is scratch."""
    # Even with usage statistics off, Ray asks three cloud metadata services who hosts it, unless it finds
    # this file in its home.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    token = home / ".ray" / "auth_token"
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # despite its name, this means loopback on Linux too
    }


@contextmanager
def local_ray(cpus: int) -> Iterator[None]:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="covey-ray-")))
        tokens = AuthenticationTokenLoader.instance()  # it keeps the first token that a process reads
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        stack.callback(ray.shutdown)
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # read at Ray's import
        with patch.dict(os.environ, private_environment(home)):
            ray.init(
                "local",
                num_cpus=cpus,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                logging_level=logging.ERROR,
                log_to_driver=False,
            )
        yield


@contextmanager
def cluster_ray(address: str) -> Iterator[None]:
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # by cause, Ray raises connection, authentication, value and runtime errors
        ray.shutdown()
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself goes on trying a wrong address for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port) or parts.scheme not in ("", "ray"):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT_S).close()
    except ValueError:
        raise InputError(f"--address takes HOST:PORT, ray://HOST:PORT or auto, not {address!r:.80}") from None
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def check_room(cpus: int, gpus: int) -> None:
    """Ray would let a run that fits nowhere wait for ever."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in nodes):
        raise InputError(f"no Ray node has what a run needs: {counted(cpus, 'core')}" + ", and a GPU" * gpus)
