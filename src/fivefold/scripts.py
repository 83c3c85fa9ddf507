"""Reads an HTML page's inline script, and computes the hash by which the page's content security
policy allows that script."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path


def read_script_and_hash(path: Path) -> dict[str, str]:
    script = path.read_text("utf-8")
    return {"script": script, "script_hash": b64encode(sha256(script.encode()).digest()).decode()}
