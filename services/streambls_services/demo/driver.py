"""The world around the demo's worker: it sends payments and their late labels, and reads the answers."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing

import msgspec

from streambls.monitoring import Drift
from streambls_services.demo.payments import Payments
from streambls_services.demo.progress import Note, Progress
from streambls_services.metrics.reports import ShardReport
from streambls_services.transport.in_process import InProcessTransport
from streambls_services.transport.interface import Partition
from streambls_services.worker.service import Service

LABEL_DELAY = 0.25
TICK = 0.25
_STEP = 0.02
_MAX_BACKLOG = 20_000
_LAST_WAIT = 10.0


class Driver:
    def __init__(self, service: Service, report: Callable[[], ShardReport], resources: ExitStack) -> None:
        self._settings, self._transport, self._report = service.settings, service.transport, report
        self._label_topic = str(self._settings.label_topic)
        self._writer = resources.enter_context(closing(self._transport.writer()))
        self._reader = resources.enter_context(closing(self._transport.reader()))
        outputs = [Partition(self._settings.output_topic, 0), Partition(self._settings.drifts, 0)]
        self._reader.assign(self._transport.end_offsets(outputs))
        self._unsent_labels: deque[tuple[float, list[bytes]]] = deque()
        self._started = time.monotonic()
        self.progress = Progress(report(), report())

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def play(self, duration: float, rate: int, show: Callable[[Progress], None]) -> None:
        # Ids stay apart from those of an earlier demo on the same cluster.
        payments = Payments(
            min(max(int(duration * rate / 5), 4000), 100_000), f"{time.time_ns() // 10**9:x}-"
        )
        seconds = 0.0
        while seconds < duration:
            seconds = min(self._seconds, duration)
            # A slow machine gets fewer events, and no backlog that would outlast the demo.
            self._send_events(payments, min(int(seconds * rate), self.progress.predictions + _MAX_BACKLOG))
            self._send_labels(up_to=self._seconds - LABEL_DELAY)
            self._read()
            if self._seconds >= self.progress.seconds + TICK:
                self.progress.tick(self._seconds, self._report())
                show(self.progress)
                self._drop_processed()
            time.sleep(_STEP)

    def finish(self) -> None:
        """Send the labels that are still due, and wait for the worker to be done."""
        self._send_labels(up_to=self._seconds)
        progress, deadline = self.progress, self._seconds + _LAST_WAIT
        while min(progress.predictions, progress.learned) < progress.sent and self._seconds < deadline:
            time.sleep(_STEP)
            progress.latest = self._report()
            self._read()

    def _send_events(self, payments: Payments, total: int) -> None:
        n_changes = payments.n_changes
        events, labels = payments.take(total - payments.n_rows)
        self._writer.write(self._settings.input_topic, events)
        self._unsent_labels.append((self._seconds, labels))
        self.progress.sent = total
        for number in range(n_changes, payments.n_changes):
            self.progress.notes.append(Note(self._seconds, "change", payments.describe_change(number)))

    def _send_labels(self, up_to: float) -> None:
        while self._unsent_labels and self._unsent_labels[0][0] <= up_to:
            self._writer.write(self._label_topic, self._unsent_labels.popleft()[1])
        self._writer.flush()

    def _read(self) -> None:
        for batch in self._reader.poll(0, _MAX_BACKLOG):
            if batch.partition.topic == self._settings.output_topic:
                self.progress.predictions += len(batch.values)
                self.progress.last_prediction = batch.values[-1] or b""
                continue
            for value in filter(None, batch.values):
                found = msgspec.json.decode(value)
                drift = Drift(**{name: found[name] for name in Drift._fields})
                text = f"{', '.join(drift.features)}: {drift.detail}" if drift.features else drift.detail
                self.progress.notes.append(Note(self._seconds, drift.kind, text))

    def _drop_processed(self) -> None:
        """In-process topics have no retention, and would fill the memory of a long demo."""
        if isinstance(self._transport, InProcessTransport):
            inputs = [Partition(self._settings.input_topic, 0), Partition(self._label_topic, 0)]
            processed = self._transport.group_offsets(self._settings.name, inputs)
            self._transport.delete_records(processed | self._reader.positions())
