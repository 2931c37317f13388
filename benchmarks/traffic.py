"""What each job moves between devices, and the memory it takes, read from its compiled program.

Nothing is run, so the groups need not fit. Without accelerators it compiles for four CPU devices.
"""

import math
import re
from collections import Counter

import jax
import numpy as np

import jaxconj as jc

jax.config.update("jax_num_cpu_devices", 4)

GROUPS_A_DEVICE = 3 * 2**22
COLLECTIVE = re.compile(r"= (.*?) (all-[a-z-]+?|collective-permute|reduce-scatter)(?:-start)?\(")
PRIOR = jc.Beta(2, 20)

JOBS = {
    "update": lambda data, ids: jc.update(PRIOR, data),
    "log_marginal": lambda data, ids: jc.log_marginal(PRIOR, data),
    "fit": lambda data, ids: jc.fit(jc.Beta, data),
    "fit, 3 components": lambda data, ids: jc.fit(jc.Beta, data, components=3),
    "screen, given a prior": lambda data, ids: jc.screen(data, above=0.1, prior=PRIOR),
    "screen, 1 component": lambda data, ids: jc.screen(data, above=0.1, components=1),
    "screen": lambda data, ids: jc.screen(data, above=0.1),
    "compare, last axis": lambda data, ids: jc.compare(
        jc.update(PRIOR, jax.tree.map(lambda x: x.reshape(-1, 4), data))
    ),
    "compare, tests": lambda data, ids: jc.compare(jc.update(PRIOR, data), ids),
}


def numbers_in(result):
    shapes = re.findall(r"\[([\d,]*)\]", result)
    return sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)


def main():
    mesh = jax.make_mesh((jax.device_count(),), ("groups",))
    shape, sharding = (GROUPS_A_DEVICE * mesh.size,), jax.NamedSharding(mesh, jax.P("groups"))
    column, ids = (
        jax.ShapeDtypeStruct(shape, x, sharding=sharding) for x in (np.float32, np.int32)
    )
    data = jax.tree.map(lambda _: column, jc.BinomialData([0], [0]))
    print(f"{shape[0]:,} groups in float32 on {mesh.size} x {mesh.devices[0].device_kind}")
    for name, job in JOBS.items():
        program = jax.jit(job).lower(data, ids).compile()
        memory = program.memory_analysis()
        size = memory.argument_size_in_bytes + memory.output_size_in_bytes
        size += memory.temp_size_in_bytes
        print(f"{name}: {size / GROUPS_A_DEVICE:.0f} bytes of memory for each of a device's groups")
        found = Counter((kind, numbers_in(x)) for x, kind in COLLECTIVE.findall(program.as_text()))
        for (kind, numbers), places in sorted(found.items()):
            print(f"    {kind} of {numbers:,} numbers, in {places} places", flush=True)


if __name__ == "__main__":
    main()
