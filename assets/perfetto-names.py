#!/usr/bin/env python3
"""Writes perfetto-names.txt, from the descriptors in PyPI's `perfetto` package, to standard output."""

from importlib.metadata import version

from google.protobuf.descriptor import FieldDescriptor
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

SIGNED = (FieldDescriptor.TYPE_INT32, FieldDescriptor.TYPE_INT64)


def member(field: FieldDescriptor) -> str:
    return f"{field.number}:{'-' if field.type in SIGNED else ''}{field.name}"


def main() -> None:
    print(f"# Names from Perfetto {version('perfetto')}. Copyright The Android Open Source Project, Apache-2.0.")
    print("# Made by perfetto-names.py. A dash marks a signed field.")
    for packet in schema.TracePacket.DESCRIPTOR.fields:
        if packet.message_type:
            print("packet", packet.number, packet.name)
    for event in schema.FtraceEvent.DESCRIPTOR.fields:
        if event.message_type:
            print("event", event.number, event.name, *map(member, event.message_type.fields))


if __name__ == "__main__":
    main()
