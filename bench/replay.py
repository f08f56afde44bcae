"""Runs the XLA program of a training step through JAX. bench/README.md says what that shows."""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src import compiler
from jax._src.interpreters import mlir
from jax._src.lib import _jax, xla_client
from jax._src.lib.mlir import ir
from jax.experimental import topologies

STEPS = ["resnet", "resnet50", "vit-b", "encoder", "smollm2"]
TINY_STEPS = ["tiny-resnet", "tiny-vit", "tiny-encoder", "tiny-llama"]
# Instructions that start no work on the device.
FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}
# What XLA needs to know of a card to compile for it.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  shared_memory_per_core: 233472 shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  driver_version: "13.0.0" runtime_version: "12.8.0" dnn_version: "9.10.0"
}
"""


def read_program(path: Path) -> Any:
    """Reads an HloProto, whose first field is the module."""
    content, size, at = path.read_bytes(), 0, 1
    while True:
        size |= (content[at] & 0x7F) << 7 * (at - 1)
        at += 1
        if content[at - 1] < 0x80:
            return xla_client.XlaComputation(content[at : at + size])


def compile_for(program: Any, device: Any) -> Any:
    options = compiler.get_compile_options(num_replicas=1, num_partitions=1)
    with mlir.make_ir_context():
        module = ir.Module.parse(_jax.mlir.xla_computation_to_mlir_module(program))
        for function in module.body.operations:
            for op in list(function.regions[0].blocks[0].operations):
                if op.operation.name == "mhlo.copy":  # StableHLO has none, and XLA adds those that it needs
                    op.results[0].replace_all_uses_with(op.operands[0])
                    op.operation.erase()
        return compiler.backend_compile_and_load(device.client, module, xla_client.DeviceList((device,)), options, [])


def updated_arguments(program: Any) -> dict[int, int]:
    """Maps each result that is a variable's new value to its argument."""
    header = program.as_hlo_text().partition("\n")[0]
    return {int(result): int(argument) for result, argument in re.findall(r"\{(\d+)\}: \((\d+), \{\}", header)}


def run(executable: Any, arguments: list[jax.Array]) -> list[jax.Array]:
    return [shards[0] for shards in executable.execute_sharded(arguments).disassemble_into_single_device_arrays()]


def check(directory: Path) -> bool:
    """Compares the replay's loss and updates with those of graphtrain's own CPU kernels."""
    program, device = read_program(directory / "step.hlo.pb"), jax.devices()[0]
    before = [
        np.fromfile(directory / f"argument-{i}", shape.numpy_dtype()).reshape(shape.dimensions())
        for i, shape in enumerate(program.program_shape().parameter_shapes())
    ]
    results = [np.asarray(r) for r in run(compile_for(program, device), [jax.device_put(a, device) for a in before])]
    updated = updated_arguments(program)
    after = {argument: results[result] for result, argument in updated.items()}
    variables = [i for i in range(len(before)) if (directory / f"after-{i}").exists()]
    got = np.concatenate([(after.get(i, before[i]) - before[i]).ravel() for i in variables])
    want = np.concatenate([np.fromfile(directory / f"after-{i}", np.float32) - before[i].ravel() for i in variables])
    loss = results[min(updated) - 1][np.fromfile(directory / "loss_at", np.int32)[0]]
    loss_error = abs(loss / np.fromfile(directory / "loss", np.float32)[0] - 1)
    update_error = np.linalg.norm(got - want) / np.linalg.norm(want)
    print(
        f"{directory.name}: loss {loss:.6f}, off by {loss_error:.1e}; {len(updated)} updates, off by {update_error:.1e}"
    )
    slack = 1 if device.platform == "cpu" else 100  # TensorFloat-32
    return bool(loss_error < 1e-5 * slack and update_error < 1e-3 * slack)


def size_of(shapes: str) -> int:
    """Returns the bytes of an instruction's results, without a library's work space."""
    found = re.findall(r"\b(?:pred|(?:bf|f|s|u)(\d+))\[([\d,]*)\]", re.sub(r", [su]8\[\d+\]\S*\)$", "", shapes))
    return sum(int(bits or 8) // 8 * math.prod(int(d) for d in dims.split(",") if d) for bits, dims in found)


def count(program: Any, executable: Any) -> str:
    text = executable.hlo_modules()[0].to_string()
    entry = text[text.index("\nENTRY ") :].partition("\n}")[0]
    sizes, kernels, moved = {}, 0, 0
    for name, result, op, operands in re.findall(r"(?m)(%\S+) = (\(.*?\)|\S+) ([a-z-]+)\((.*?)\)", entry):
        sizes[name] = size_of(result)
        if op not in FREE:
            kernels += 1
            moved += sizes[name] + sum(sizes[operand] for operand in re.findall(r"%[\w.-]+", operands))
    written = _jax.hlo_module_cost_analysis(jax.devices("cpu")[0].client, program.get_hlo_module())
    memory = executable.get_compiled_memory_stats()
    held = (
        memory.argument_size_in_bytes
        + memory.output_size_in_bytes
        - memory.alias_size_in_bytes
        + memory.temp_size_in_bytes
    )
    gflop = written["flops"] / 1e9
    return f"{gflop:,.0f} GFLOP, {kernels:,} kernels, {moved / 1e9:,.2f} GB moved, {held / 1e9:,.2f} GB held"


def time_step(program: Any, executable: Any, device: Any) -> str:
    """Times steps that take their weights from the one before. Integers are 1, which is a valid id, label and size."""
    random = np.random.default_rng(0)
    arguments = []
    for shape in program.program_shape().parameter_shapes():
        kind, dims = shape.numpy_dtype(), shape.dimensions()
        values = np.ones(dims) if np.issubdtype(kind, np.integer) else random.uniform(0, 0.01, dims)
        arguments.append(jax.device_put(values.astype(kind), device))
    updated, times = updated_arguments(program), []
    for _ in range(25):
        began = time.perf_counter()
        results = jax.block_until_ready(run(executable, arguments))
        times.append(time.perf_counter() - began)
        for result, argument in updated.items():
            arguments[argument] = results[result]
    return f"{statistics.median(times[5:]) * 1000:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "count", "time"], help="count compiles for an H100, and needs none")
    parser.add_argument("steps", nargs="*", help="of bench/replay (default: the tiny ones to check, else the others)")
    parser.add_argument("--replay", default="bin/replay", help="bench/replay, built")
    parser.add_argument("--precision", default="bfloat16", help="to count and to time")
    parser.add_argument("--dumps", type=Path, default=Path("bin/dumps"), help="where the programs are written")
    args = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"  # JAX has lowered it
    if args.action == "count":
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
        os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false"
    wrong = []
    for name in args.steps or (TINY_STEPS if args.action == "check" else STEPS):
        directory = args.dumps / name
        if args.action == "check":
            subprocess.run([args.replay, "check", name, directory], check=True)
            if not check(directory):
                wrong.append(name)
            continue
        subprocess.run([args.replay, "dump", name, args.precision, directory], check=True)
        program = read_program(directory / "step.hlo.pb")
        if args.action == "count":
            device = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=H100).devices[0]
            print(f"{name}: {count(program, compile_for(program, device))}", flush=True)
        else:
            device = jax.devices()[0]
            executable = compile_for(program, device)
            print(f"{name} on {device.device_kind}: {time_step(program, executable, device)}", flush=True)
    if wrong:
        sys.exit(f"the replay differs from graphtrain for {', '.join(wrong)}")


if __name__ == "__main__":
    main()
