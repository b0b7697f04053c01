"""Activity that a program has set, and that waits to be published in the next step."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from petapy.core.context import Context
from petapy.core.schedules import Schedule
from petapy.core.state import Files, Frames, StateEntry
from petapy.ir.fields import Field
from petapy.ir.ops import Op, assign
from petapy.layers.activity import PublishedActivity


class ComingActivity(Schedule):
    """It is due in that step. The delay line keeps the last step's activity, which later phases have seen already."""

    def __init__(self, published: PublishedActivity) -> None:
        self.published, self.is_waiting = published, False
        self.view = Field(f"{published.name} coming A", published.extent.local).view()

    def due(self, times: Any) -> Any:
        context = self.published.context
        return self.is_waiting and times < context.time + 1.5 * context.dt

    def passed(self) -> None:
        self.is_waiting = False

    def ops(self) -> list[Op]:
        return [assign(self.published.interior(0), self.view)]

    def state(self) -> Iterator[StateEntry]:
        name, spread = f"{self.published.name}_ComingA", self.published.extent.spread
        yield WaitingFrames(name, [self.view], spread, self, optional=True)


@dataclass
class WaitingFrames(Frames):
    """A checkpoint has this file only while activity waits."""

    coming: ComingActivity

    def arrays(self, context: Context) -> Iterator[Any]:
        return super().arrays(context) if self.coming.is_waiting else iter(())

    def save(self, context: Context) -> Files:
        return super().save(context) if self.coming.is_waiting else iter(())

    def load(self, context: Context, path: Path, borrowing: bool) -> None:
        super().load(context, path, borrowing)
        self.coming.is_waiting = True
