"""Prints a trace's events as a library that we did not write reads them: peers.py etl|perfetto FILE"""

import io
import itertools
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator

SWITCH, BATCH, MARK = (0x05, 0x24), (0x05, 0x25), 34
UNDO_PROVIDER = b"runlaneA\x80undo-v1"


def etl_lines(data: bytes) -> Iterator[str]:
    from dissect.etl import ETL

    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        data = archive.read(archive.namelist()[0])
    latest: dict[int, int] = {}
    for number, buffer in enumerate(ETL(io.BytesIO(data)).buffers()):
        cpu, offset = data[buffer.offset + 0x28], 0
        events = bytes(buffer.data)
        while offset + 8 <= len(events) and events[offset : offset + 4] != b"\xff" * 4:
            record = buffer.read_record(offset)
            raw = events[offset : offset + record.size]
            offset += record.aligned_size
            ticks = struct.unpack_from("<Q", raw, 8 if raw[2] in (0x10, 0x11) else 16)[0]
            assert ticks >= latest.get(cpu, 0) or number == 0, f"time goes back on CPU {cpu}"
            latest[cpu] = ticks if number else 0
            hook = (raw[7], raw[6]) if raw[2] in (0x10, 0x11) else None
            if raw[2] == 0x14 and raw[4] == MARK and b"[runlane" in raw:
                yield "mark " + bytes(record.header.payload).rstrip(b"\0").decode()
            elif raw[24:40] == UNDO_PROVIDER:
                yield "mark undo"
            elif number or offset > record.aligned_size:  # The logfile header counts the buffers.
                kind = {SWITCH: "switch", BATCH: "batch"}.get(hook, "event")
                yield f"{kind} {cpu} {ticks} {zlib.crc32(raw)}"


def perfetto_lines(data: bytes) -> Iterator[str]:
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    for packet in Trace.FromString(data).packet:
        if packet.compressed_packets:
            yield from perfetto_lines(zlib.decompress(packet.compressed_packets))
        if packet.track_event.name and packet.track_event.debug_annotations:
            yield "mark " + packet.track_event.name
        bundle, compact = packet.ftrace_events, packet.ftrace_events.compact_sched
        for event in bundle.event:
            kind = "switch" if event.HasField("sched_switch") else "event"
            yield f"{kind} {bundle.cpu} {event.SerializeToString().hex()}"
        times = itertools.accumulate(compact.switch_timestamp)
        for time, tid, state, name in zip(
            times, compact.switch_next_pid, compact.switch_prev_state, compact.switch_next_comm_index, strict=True
        ):
            yield f"switch {bundle.cpu} {time} {tid} {state} {compact.intern_table[name]}"
        for time, tid in zip(itertools.accumulate(compact.waking_timestamp), compact.waking_pid, strict=True):
            yield f"waking {bundle.cpu} {time} {tid}"


def main() -> None:
    read = {"etl": etl_lines, "perfetto": perfetto_lines}[sys.argv[1]]
    with open(sys.argv[2], "rb") as file:
        sys.stdout.buffer.write("".join(line + "\n" for line in read(file.read())).encode())


if __name__ == "__main__":
    main()
