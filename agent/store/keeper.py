"""Looks after the turns that this process is running."""

import itertools
import logging
import threading
import time
from typing import TYPE_CHECKING

from ..errors import AgentError, where
from .turns import Turns

if TYPE_CHECKING:
    from ..run import Run

TICK_SECONDS = 0.25
TICKS_PER_DRAFT = 4

logger = logging.getLogger("ontoken")


class Keeper:
    """Saves their text each second, and hears a Stop that reached another process.

    Its thread lives only while there is something to look after.
    """

    def __init__(self, turns: Turns) -> None:
        self.runs: dict[str, Run] = {}
        self._turns = turns
        self._lock = threading.Lock()
        self._watching = False
        self._closed = False  # Not an Event, which under gevent belongs to one real thread.

    def release(self, run: Run) -> None:
        with self._lock:
            if self.runs.get(run.reply.turn_id) is run:  # A resume may have taken its place.
                del self.runs[run.reply.turn_id]

    def stop(self, turn_id: str) -> None:
        """Cancel the turn if it runs here."""
        if run := self.runs.get(turn_id):
            run.cancel.cancel()

    def watch(self) -> None:
        with self._lock:
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._loop, name="ontoken-keeper", daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def _loop(self) -> None:
        failing = False
        for tick in itertools.count(1):
            time.sleep(TICK_SECONDS)
            if self._closed:
                return
            try:
                has_turns = self._tick(save=tick % TICKS_PER_DRAFT == 0)
            except Exception as error:  # Nothing would start this thread again.
                if not failing:
                    cause = error if isinstance(error, AgentError) else where(error)
                    logger.warning("Running turns cannot be saved. %s", cause)
                failing = True
                continue
            failing = False
            with self._lock:
                if not has_turns and not self.runs:
                    self._watching = False
                    return

    def _tick(self, save: bool) -> bool:
        """Returns whether this worker had any turn, held or stored."""
        was_busy, drafts = bool(self.runs), []
        turns = self._turns.roll_call(self.runs)
        for turn_id, stop_requested, saved_id in turns:
            if stop_requested:
                self.stop(turn_id)
            if save and (run := self.runs.get(turn_id)):
                text, last_id = run.transcript.snapshot()
                if last_id > saved_id:
                    drafts.append((turn_id, text, last_id))
        if drafts:
            self._turns.save_drafts(drafts)
        return was_busy or bool(turns)
