"""Mutual TLS on the three HTTP ports, each with its own files in the install folder."""

import os
import ssl
from pathlib import Path

from .checks import Json, RefusedError, check_path, field, require

# By port, how the names of its settings begin.
_PREFIXES = {"inference": "tls", "management": "managementTls", "metrics": "metricsTls"}


def load_contexts(server: Json) -> dict[str, ssl.SSLContext]:
    """By port, from ServerConfig. It is empty without httpsEnabled."""
    if not field(server, "httpsEnabled", bool):
        return {}
    return {port: _context(server, prefix) for port, prefix in _PREFIXES.items()}


def _context(server: Json, prefix: str) -> ssl.SSLContext:
    authorities = field(server, f"{prefix}CaFile", list)
    require(authorities, f"{prefix}CaFile is empty")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        # All three ports look under the inference port's folder.
        for name in authorities:
            context.load_verify_locations(_file(field(server, "tlsCaPath", str) + name))
        certificate, key = (_file(field(server, prefix + end, str)) for end in ("Cert", "Pk"))
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise RefusedError(f"the files of {prefix} are unusable: {error}") from error
    return context


def _file(relative: str) -> Path:
    path = Path(os.environ.get("MIES_INSTALL_PATH", "."), relative)
    check_path(path, 0o600)
    return path
