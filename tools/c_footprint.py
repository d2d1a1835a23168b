"""Flash and RAM of exported C on a Cortex-M4, and its self-test there under qemu.

python -m tools.c_footprint                 a few typical exports
python -m tools.c_footprint FOLDER NAME     your own
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streamplg as sp
from tests.models import heater
from tests.oracles.plants import random_plant

COMPILE = (
    "arm-none-eabi-gcc -std=c99 -Wall -Wextra -pedantic -Werror -Os -mcpu=cortex-m4 -mthumb "
    "-mfloat-abi=hard -mfpu=fpv4-sp-d16 -fno-math-errno -nostartfiles --specs=nano.specs"
)
EMULATE = "qemu-system-arm -M mps2-an386 -nic none -display none -monitor none -serial none"
LAYOUT = """
MEMORY { flash : ORIGIN = 0, LENGTH = 4M  ram : ORIGIN = 0x20000000, LENGTH = 4M }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text* .rodata* .ARM.exidx*) } > flash
    .data : { *(.data*) } > ram
    .bss : { *(.bss*) } > ram
}
"""
# qemu loads .data in place and zeroes RAM. The stack's depth is what it overwrites of a pattern.
START = r"""
#include <stdint.h>
#define TOP 0x20400000u
int SELFTEST(void);

static void host(uintptr_t call, const void *argument)
{
    register uintptr_t r0 __asm__("r0") = call;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void finish(uintptr_t status)
{
    const uintptr_t exit[2] = {0x20026, status};
    host(0x20, exit);
}

static void crash(void) { finish(255); }

void start(void)
{
    volatile uint32_t *word, *bottom = (uint32_t *)(TOP - 0x10000);
    char digits[8] = {0};
    int tick;
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* turn the FPU on */
    __asm__ volatile("dsb\n isb");
    for (word = bottom; word < (uint32_t *)(TOP - 64); word++) *word = 0xA5A5A5A5;
    tick = SELFTEST();
    for (word = bottom; *word == 0xA5A5A5A5;) word++;
    for (uintptr_t i = 6, depth = TOP - (uintptr_t)word; i--; depth /= 10)
        digits[i] = (char)('0' + depth % 10);
    host(4, digits);
    finish((uintptr_t)tick);
}

__attribute__((section(".vectors"), used)) static const struct {
    uintptr_t stack;
    void (*handlers[3])(void);
} vectors = {TOP, {start, crash, crash}};
"""


class Footprint(NamedTuple):
    flash: int  # all of the export's functions, its constants, and what they use of the libraries
    state: int
    stack: int  # the deepest during the self-test, with that test's own frame
    failing_tick: int  # 0 if the self-test passed


def footprint(folder: Path, name: str) -> Footprint:
    source, test = (str(folder.resolve() / f"{name}{end}.c") for end in ("", "_selftest"))
    with tempfile.TemporaryDirectory() as scratch:

        def run(command: list[str], check: bool = True) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                command, cwd=scratch, capture_output=True, text=True, check=check, timeout=60
            )

        Path(scratch, "layout.ld").write_text(LAYOUT)
        Path(scratch, "start.c").write_text(START)
        Path(scratch, "state.c").write_text(f'#include "{name}.h"\n{name}_state one;\n')
        link = [*COMPILE.split(), "-T", "layout.ld", "-iquote", str(folder.resolve())]
        run([*link, source, "state.c", "-lm", "-o", "alone.elf"])
        text, data, state = map(int, run(["arm-none-eabi-size", "alone.elf"]).stdout.split()[6:9])
        defines = [f"-D{name.upper()}_NO_MAIN", f"-DSELFTEST={name}_selftest"]
        run([*link, *defines, "start.c", source, test, "-lm", "-o", "test.elf"])
        result = run([*EMULATE.split(), "-semihosting", "-kernel", "test.elf"], check=False)
    depth = result.stderr[-6:]
    if not depth.isdigit():
        raise RuntimeError(f"the image did not finish: {result.stderr}")
    return Footprint(text + data, data + state, int(depth), result.returncode)


def examples() -> dict[str, sp.Model | sp.PLQG]:
    coupled = sp.CPLG.from_lds(**random_plant(np.random.default_rng(3), 4, 2, 2))
    return {
        "filter, 1 state": heater(),
        "controller, 1 state": sp.PLQG(heater(), 50, (0, 100), safe=0),
        "controller, 2×2, 4 states": sp.PLQG(coupled, [1, -2], (-20, 20), safe=0),
        "controller, 21 states": sp.PLQG(heater(delay=20), 50, (0, 100), safe=0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("name", nargs="?", default="plg")
    arguments = parser.parse_args()

    def report(label: str, found: Footprint) -> None:
        verdict = f"fails at tick {found.failing_tick}" if found.failing_tick else "passes"
        print(f"| {label} | {found.flash:,} | {found.state:,} | {found.stack:,} | {verdict} |")

    print("| export | flash | state | stack | self-test |\n" + "| --- " * 5 + "|")
    if arguments.folder:
        report(arguments.name, footprint(arguments.folder, arguments.name))
        return
    for label, source in examples().items():
        for precision in ("float", "double"):
            with tempfile.TemporaryDirectory() as folder:
                sp.export_c(source, "plg", precision).save(folder)
                report(f"{label}, {precision}", footprint(Path(folder), "plg"))


if __name__ == "__main__":
    main()
