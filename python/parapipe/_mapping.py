"""The iterator of `Runner.map`."""

import contextvars
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator

from . import _native
from ._arrays import Inputs, Outputs, pack, unpack


class MappedOutputs(Iterator[Outputs]):
    """Gives the outputs of some frames in order. A generator could not go on after raising for one.

    The frames are read on a daemon thread, so that a finished result never waits for the next one.
    """

    def __init__(self, runner: _native.Runner, frames: Iterable[Inputs]) -> None:
        self._runner = runner
        self._frames = iter(frames)
        self._stream: _native.Stream | None = None
        self._source_error: BaseException | None = None

    def __next__(self) -> Outputs:
        if self._stream is None:
            self._stream = _native.Stream(self._runner)
            arguments = (_answer_requests, weakref.ref(self), self._stream.supplier())
            run = contextvars.copy_context().run
            threading.Thread(target=run, args=arguments, name="parapipe map", daemon=True).start()

        outputs = self._stream.next()
        if outputs is not None:
            return unpack(outputs)

        error, self._source_error = self._source_error, None
        raise StopIteration if error is None else error

    def supply_next_frame(self, supplier: _native.Supplier) -> bool:
        """Answer one request, and return whether more frames may follow."""
        try:
            frame = next(self._frames)
        except BaseException as error:
            # It is raised on the caller's thread, after the outputs of the earlier frames.
            self._source_error = None if isinstance(error, StopIteration) else error
            supplier.end()
            return False

        try:
            supplier.give(pack(frame))
        except Exception as error:
            supplier.give_error(str(error) or repr(error))
        return True


def _answer_requests(owner: weakref.ref[MappedOutputs], supplier: _native.Supplier) -> None:
    """The reading thread. It holds the iterator only while it reads, and ends with it."""
    # An exiting Python aborts if it closes standard input while a daemon thread is reading that. It
    # closes no file that such a thread still refers to.
    _standard_input = sys.stdin

    while supplier.wait_for_request():
        outputs = owner()
        if outputs is None or not outputs.supply_next_frame(supplier):
            return
        del outputs
