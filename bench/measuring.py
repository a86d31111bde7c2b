"""Timing, and the table's rows."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Row:
    work: str
    ours: float
    unit: str
    floor: float | None = None
    note: str = ""

    def __str__(self) -> str:
        floor = f"{_figure(self.floor)} {self.unit}" if self.floor else ""
        ratio = f"{self.ours / self.floor:.2f}" if self.floor else ""
        return f"| {self.work} | {_figure(self.ours)} {self.unit} | {floor} | {ratio} | {self.note} |"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(*works: Callable[[], object], times: int = 5) -> list[float]:
    """Interleaved, so that drift on the machine touches all of them alike."""
    samples = [[seconds(work) for work in works] for _ in range(times)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]
