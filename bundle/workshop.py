"""Fits models and keeps them in a folder, so that a long assessment can be stopped and taken up again."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from bundle.corpus import Recording, load_corpus
from bundle.hosts import Plan, fit_bundled_hosts
from bundle.rows import fit_bundled_rows
from flowhawk.model.file import Model, Part, load_model


@dataclass(frozen=True)
class Workshop:
    data: Path
    folder: Path
    jobs: int = 1
    device: str = "cpu"

    def corpus(self) -> list[Recording]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return load_corpus(self.data, self.folder / "corpus.npz")

    def hosts(self, plan: Plan) -> Model:
        path = self.folder / f"hosts-{plan.name}.fhm"
        if not path.exists():
            Model("hybrid", hosts=fit_bundled_hosts(self.corpus(), plan, device=self.device)).save(path)
        return load_model(path)

    def all_hosts(self, plans: Sequence[Plan]) -> list[Model]:
        self.corpus()
        with ProcessPoolExecutor(self.jobs, get_context("spawn")) as pool:
            return list(pool.map(self.hosts, plans))

    def rows(self, *leave_out: str) -> Part:
        path = self.folder / f"rows-{'-'.join(leave_out) or 'full'}.fhm"
        if not path.exists():
            Model("hybrid", rows=fit_bundled_rows(self.data, leave_out, device=self.device)).save(path)
        part = load_model(path).rows
        assert part
        return part
