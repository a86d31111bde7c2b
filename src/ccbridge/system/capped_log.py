"""A pipe that is copied to a file. However much flows through it, memory and the file stay bounded."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_TAIL_BYTES = 1 << 20
_PIPE_BYTES = 1 << 20


class CappedLog:
    """Beyond `max_bytes` the middle is cut, because the end of a log usually says what went wrong."""

    def __init__(self, path: str, max_bytes: int, *, on_error: Callable[[], None], copy_to: int | None = None) -> None:
        self._file = open(path, "wb")  # noqa: SIM115 - the copying thread closes it
        self._tail_bytes = min(max_bytes // 2, _TAIL_BYTES)
        self._head_bytes = max_bytes - self._tail_bytes
        self._on_error, self._copy_to = on_error, copy_to
        self._source, self.pipe = os.pipe()
        self._end_mark = os.urandom(16)
        self._error: OSError | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Wait until all that was written has been logged. Raises what went wrong with the file."""
        # A mark instead of end-of-file, which never comes if the pipe was handed to an unrelated process.
        with suppress(OSError):  # The copying failed and closed its end.
            while True:
                with suppress(BlockingIOError):  # Node makes its output non-blocking, for all who share it.
                    os.write(self.pipe, self._end_mark)
                    break
                time.sleep(0.01)
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        try:
            with self._file:
                self._copy()
        except OSError as error:
            self._error = error
            self._on_error()
        finally:
            os.close(self._source)

    def _copy(self) -> None:
        total, tail, ended = 0, bytearray(), b""
        while not ended:
            # Each read empties the pipe, so the mark is never split.
            chunk, ended, _ = os.read(self._source, _PIPE_BYTES).partition(self._end_mark)
            room = max(self._head_bytes - total, 0)
            total += len(chunk)
            self._file.write(chunk[:room])
            self._file.flush()
            tail += chunk[room:]
            del tail[: max(len(tail) - self._tail_bytes, 0)]
            with suppress(OSError):  # The reader has gone, but the log is still wanted.
                while chunk and self._copy_to is not None:
                    chunk = chunk[os.write(self._copy_to, chunk) :]
        if (cut := total - self._head_bytes - len(tail)) > 0:
            self._file.write(b"\n[ccb cut %d bytes here]\n" % cut)
        self._file.write(tail)
