"""One package each for npm, pip and Docker, over HTTP and HTTPS: mirror.py CERTIFICATE."""

import gzip
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path
from threading import Thread

from common import Handler, serve

Files = dict[str, bytes]
Pages = dict[str, tuple[str, bytes]]
BINARY = "application/octet-stream"


def encoded(value: object) -> bytes:
    return json.dumps(value).encode()


def digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def tar(files: Files) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            writer.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def npm() -> Pages:
    package = {"name": "greeting", "version": "1.0.0"}
    files = {"package/package.json": encoded(package), "package/index.js": b"console.log('npm')"}
    release = {**package, "dist": {"tarball": "https://cdn.example.org/greeting.tgz"}}
    index = {"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    return {
        "/npm/greeting": ("application/json", encoded(index)),
        "/greeting.tgz": (BINARY, gzip.compress(tar(files))),
    }


def pip() -> Pages:
    wheel, name, info = io.BytesIO(), "greeting-1.0-py3-none-any.whl", "greeting-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as writer:
        writer.writestr("greeting.py", "print('pip')")
        writer.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        writer.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        writer.writestr(f"{info}/RECORD", "")
    link = f'<!DOCTYPE html><a href="https://cdn.example.org/{name}">{name}</a>'
    return {
        "/simple/greeting/": ("text/html", link.encode()),
        f"/{name}": (BINARY, wheel.getvalue()),
    }


def docker() -> Pages:
    def part(kind: str, content: bytes) -> dict[str, object]:
        return {"mediaType": kind, "size": len(content), "digest": digest(content)}

    oci = "application/vnd.oci.image"
    layer = tar({"busybox": Path("/bin/busybox").read_bytes()})
    config = encoded({"os": "linux", "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}})
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{oci}.manifest.v1+json",
        "config": part(f"{oci}.config.v1+json", config),
        "layers": [part(f"{oci}.layer.v1.tar", layer)],
    }
    page = (f"{oci}.manifest.v1+json", encoded(manifest))
    return {
        "/v2/": ("application/json", b"{}"),
        **{f"/v2/box/manifests/{tag}": page for tag in ("latest", digest(page[1]))},
        **{f"/v2/box/blobs/{digest(blob)}": (BINARY, blob) for blob in (config, layer)},
    }


PAGES = npm() | pip() | docker()


class Mirror(Handler):
    def answer(self) -> None:
        if self.path in PAGES:
            kind, content = PAGES[self.path]
            self.send(content, {"Content-Type": kind})
        else:
            self.send(self.echo(), {})


Thread(target=serve, args=("0.0.0.0", 80, Mirror)).start()
serve("0.0.0.0", 443, Mirror, sys.argv[1])
