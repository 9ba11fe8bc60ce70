"""Attaching a file to a request."""

import base64
import mimetypes
import os
import re
from pathlib import Path
from typing import Any

from ._errors import InvalidError

_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
}


def attachment(
    source: str | os.PathLike[str] | bytes,
    *,
    media_type: str | None = None,
    filename: str | None = None,
) -> dict[str, Any]:
    """An input item that holds the file at this path, or these bytes.

    It is an image or another file according to `media_type`, which by default is told from the
    name or the first bytes.
    """
    if isinstance(source, bytes):
        data = source
    else:
        path = Path(source)
        filename = filename or path.name
        try:
            data = path.read_bytes()
        except OSError as error:
            raise InvalidError(f"cannot read {path}: {error.strerror}") from error

    media_type = (media_type or _guess(data, filename)).lower()
    url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
    if media_type.startswith("image/"):
        part = {"type": "input_image", "image_url": url, "detail": "auto"}
    else:
        # Upstreams require a name, and go by its extension.
        filename = filename or f"file{mimetypes.guess_extension(media_type) or ''}"
        part = {"type": "input_file", "filename": filename, "file_data": url}
    return {"type": "message", "role": "user", "content": [part]}


def _guess(data: bytes, filename: str | None) -> str:
    named, compression = mimetypes.guess_type(filename or "")
    if named and not compression:
        return named
    for signature, media_type in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return media_type
    raise InvalidError(f"cannot tell the type of {filename or 'these bytes'}; give media_type")
