"""A client's settings, checked before anything is sent."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Self, TypeAlias
from urllib.parse import urlsplit

import grpc

from ._errors import InvalidError

File: TypeAlias = str | PathLike[str]

_PORTS = {"http": 80, "https": 443, "": 50051}


@dataclass(frozen=True)
class Patience:
    retry_for: float
    connect_for: float
    idle_limit: float

    def __post_init__(self) -> None:
        if not (self.retry_for >= 0 and self.connect_for >= 0 and self.idle_limit > 0):
            raise InvalidError("a time cannot be negative, and idle_limit cannot be zero")


@dataclass(frozen=True)
class Endpoint:
    authority: str
    credentials: grpc.ChannelCredentials | None
    metadata: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def of(
        cls,
        address: str,
        api_key: str | None,
        tenant: str | None,
        ca_file: File | None,
        cert_file: File | None,
        key_file: File | None,
    ) -> Self:
        scheme, authority = _split(address.strip())
        has_certificates = any(file is not None for file in (ca_file, cert_file, key_file))
        if has_certificates and scheme == "http":
            raise InvalidError("certificates need an https:// address")
        if (cert_file is None) != (key_file is None):
            raise InvalidError("cert_file and key_file go together")
        credentials = None
        if has_certificates or scheme == "https":
            credentials = grpc.ssl_channel_credentials(
                root_certificates=_pem(ca_file, "CERTIFICATE"),
                private_key=_pem(key_file, "PRIVATE KEY"),
                certificate_chain=_pem(cert_file, "CERTIFICATE"),
            )

        metadata = []
        if key := _header_value("the API key", api_key):
            metadata.append(("authorization", f"Bearer {key}"))
        if name := _header_value("the tenant", tenant):
            metadata.append(("continuo-tenant", name))
        return cls(authority, credentials, tuple(metadata))


def _header_value(subject: str, setting: str | None) -> str:
    value = (setting or "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InvalidError(f"{subject} holds a character that is not printable ASCII")
    return value


def _split(address: str) -> tuple[str, str]:
    """The scheme, which may be empty, and `host:port`."""
    # The address is not repeated, because it may hold a password.
    malformed = InvalidError("the server's address is not like `host:port` or `https://host:port`")
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        port = url.port or _PORTS.get(url.scheme)
    except ValueError:
        raise malformed from None
    has_more = url.path.strip("/") or url.query or url.fragment or set("@ ") & set(url.netloc)
    if url.scheme not in _PORTS or not url.hostname or url.hostname.isdigit() or has_more:
        raise malformed
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    return url.scheme, f"{host}:{port}"


def _pem(file: File | None, section: str) -> bytes | None:
    if file is None:
        return None
    try:
        text = Path(file).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InvalidError(f"cannot read {file}: {error.strerror}") from error
    if f"{section}-----" not in text:
        raise InvalidError(f"{file} holds no PEM {section}")
    return text.encode()
