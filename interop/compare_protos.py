"""Compares each field and enum value in a FileDescriptorSet with its namesake in TensorFlow or TensorBoard."""

import importlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool

MODULES = [
    "tensorflow",
    "tensorflow.core.framework.kernel_def_pb2",
    "tensorflow.core.protobuf.tensor_bundle_pb2",
    "tensorboard.plugins.hparams.plugin_data_pb2",
    "tensorboard.plugins.pr_curve.plugin_data_pb2",
    "tensorboard.plugins.projector.projector_config_pb2",
]


def find(lookup: Any, name: str) -> Any:
    for package in ("tensorflow", "tensorboard.hparams", "tensorboard.projector", "tensorboard"):
        try:
            return lookup(f"{package}.{name}")
        except KeyError:
            continue
    raise KeyError(name)


def compare(prefix: str, messages: Any, enums: Any) -> Iterator[tuple[str, object, object]]:
    """Yields a name, our definition and theirs."""
    pool = descriptor_pool.Default()
    for enum in enums:
        theirs = find(pool.FindEnumTypeByName, prefix + enum.name)
        for value in enum.value:
            yield prefix + value.name, value.number, theirs.values_by_name[value.name].number
    for message in messages:
        name = prefix + message.name
        theirs = descriptor_pb2.DescriptorProto()
        find(pool.FindMessageTypeByName, name).CopyToProto(theirs)
        fields = {field.name: field for field in theirs.field}
        for field in message.field:
            yield f"{name}.{field.name}", describe(field), describe(fields[field.name])
        yield from compare(name + ".", message.nested_type, message.enum_type)


def describe(field: Any) -> tuple[int, int, int, str, bool]:
    return field.number, field.type, field.label, field.type_name.split(".")[-1], field.HasField("oneof_index")


def main() -> None:
    for module in MODULES:
        importlib.import_module(module)
    files = descriptor_pb2.FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file
    pairs = [pair for file in files for pair in compare("", file.message_type, file.enum_type)]
    differences = [f"{name}: ours {ours}, theirs {theirs}" for name, ours, theirs in pairs if ours != theirs]
    print(json.dumps({"compared": len(pairs), "differences": differences}))


if __name__ == "__main__":
    main()
