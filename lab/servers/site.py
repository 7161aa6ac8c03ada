"""A made-up web site: linked pages, their assets, and packages to download, of seeded sizes."""

import os
import random
import subprocess
from pathlib import Path

from lab.choices import Choices, log_uniform
from lab.sandbox import SCRATCH

ROOT = SCRATCH / "site"
CERTIFICATE = SCRATCH / "certificate.pem"
PAGES, ASSETS, PACKAGES, RECORDS = 60, 80, 60, 20
REFUSAL = "Invalid password"


def build_site(choose: Choices) -> None:
    rng = random.Random(choose.rng.random())
    for folder in ("assets", "pool", "api", "admin"):
        (ROOT / folder).mkdir(parents=True)
    page_size = choose.count("page_size", 200, 30_000)
    for name in ("index", *(f"page{n}" for n in range(PAGES))):
        links = [f'<a href="/page{n}.html">more</a>' for n in rng.sample(range(PAGES + 3), 4)]
        images = [f'<img src="/assets/{n}.png">' for n in rng.sample(range(ASSETS), rng.randint(1, 8))]
        (ROOT / f"{name}.html").write_text("".join(links + images).ljust(int(page_size * log_uniform(rng, 0.4, 2.5))))
    for n in range(ASSETS):
        _blank(ROOT / f"assets/{n}.png", log_uniform(rng, 150, 40_000))
    for n in range(PACKAGES):
        _blank(ROOT / f"pool/{n}.deb", log_uniform(rng, 2_000, 400_000))
    for n in range(RECORDS):
        _blank(ROOT / f"api/{n}", log_uniform(rng, 20, 4_000))
    _blank(ROOT / "health", rng.randint(2, 200))
    _blank(ROOT / "image.iso", log_uniform(rng, 3e6, 2e7))
    (ROOT / "login").write_text(REFUSAL.ljust(choose.count("login_page_size", 30, 6_000)))
    (ROOT / "missing.html").write_text("Not found".ljust(choose.count("error_page_size", 20, 4_000)))
    # Padding in the subject stands in for a certificate chain.
    subject = "/CN=lab.example" + f"/OU={'x' * 60}" * rng.randint(0, 25)
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    pem = subprocess.run([*request.split(), "-subj", subject, "-keyout", "-"], check=True, capture_output=True)
    CERTIFICATE.write_bytes(pem.stdout)


def add_files(folder: str, sizes: list[float]) -> list[str]:
    """Add a file of each size to the site, and return their paths."""
    (ROOT / folder).mkdir()
    for n, size in enumerate(sizes):
        _blank(ROOT / folder / str(n), size)
    return [f"/{folder}/{n}" for n in range(len(sizes))]


def add_prefix(length: int) -> str:
    """Serve the whole site under a long prefix too: any tool's requests grow, as cookies would make them."""
    name = "p" * (length // 3)
    (ROOT / name).symlink_to(ROOT)
    return f"/{name}" * 3


def _blank(path: Path, size: float) -> None:
    path.touch()
    os.truncate(path, int(size))
