"""A page's one script, with the hash by which its content security policy allows it."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path


def inline_script(path: Path) -> dict[str, str]:
    script = path.read_text("utf-8")
    return {"script": script, "script_hash": b64encode(sha256(script.encode()).digest()).decode()}
