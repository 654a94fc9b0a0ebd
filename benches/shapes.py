"""Synthetic MIR and IR of any size."""

import re
from collections.abc import Callable

ENTRY = (
    "  bb.0:",
    "    liveins: $vgpr0, $vgpr1_vgpr2, $sgpr0",
    "    %choice:sgpr_32 = COPY $sgpr0",
    "    %0:vgpr_32 = COPY $vgpr0",
    "    %1:vreg_64 = COPY $vgpr1_vgpr2",
)


def group(number: int) -> list[str]:
    """Five instructions: a new base, two adjacent loads, a sum and a store."""
    base, low, high, total = (f"%{2 + 4 * number + step}" for step in range(4))
    return [
        f"    {base}:vgpr_32 = V_XOR_B32_e32 {number}, %0, implicit $exec",
        *(
            f"    {value}:vgpr_32 = DS_READ_B32_gfx9 {base}, {offset}, 0, implicit $exec"
            " :: (load (s32), addrspace 3)"
            for value, offset in [(low, 0), (high, 4)]
        ),
        f"    {total}:vgpr_32 = V_ADD_U32_e32 {low}, {high}, implicit $exec",
        f"    GLOBAL_STORE_DWORD %1, {total}, 0, 0, implicit $exec :: (store (s32), addrspace 1)",
    ]


def module(lines: list[str], functions: int = 1) -> str:
    body = "\n".join([*ENTRY, *lines])
    return "".join(
        f"---\nname: f{index}\ntracksRegLiveness: true\nbody: |\n{body}\n...\n"
        for index in range(functions)
    )


def synthetic(functions: int, blocks: int, groups: int, live: int = 0) -> str:
    """SSA functions in which a branch can skip every other block, with `live` values throughout."""
    lines = [f"    %v{at}:vgpr_32 = V_ADD_U32_e32 {at}, %0, implicit $exec" for at in range(live)]
    for block in range(blocks):
        if block:
            if block % 2 and block + 1 < blocks:
                lines += [
                    f"    S_BITCMP1_B32 %choice, {block % 32}, implicit-def $scc",
                    f"    S_CBRANCH_SCC1 %bb.{block + 1}, implicit $scc",
                ]
            lines += [f"    S_BRANCH %bb.{block}", f"  bb.{block}:"]
        for number in range(block * groups, (block + 1) * groups):
            lines += group(number)
    end = "    S_ENDPGM 0" + "".join(f", implicit %v{at}" for at in range(live))
    return module([*lines, end], functions)


def switch(blocks: int) -> str:
    """A tree of compares, of which any one run sees little."""
    lines = ["    S_BRANCH %bb.1"]
    for block in range(1, blocks):
        lines.append(f"  bb.{block}:")
        if 2 * block + 1 < blocks:
            lines += [
                f"    S_BITCMP1_B32 %choice, {block.bit_length()}, implicit-def $scc",
                f"    S_CBRANCH_SCC1 %bb.{2 * block}, implicit $scc",
                f"    S_BRANCH %bb.{2 * block + 1}",
            ]
        else:
            lines += [*group(block), "    S_ENDPGM 0"]
    return module(lines)


def one_base(opcode: str, base: str, space: int, count: int) -> str:
    """One block that loads consecutive dwords from one base, and adds them up."""
    lines = ["%p:vreg_64 = COPY $vgpr0_vgpr1", "%sum0:vgpr_32 = COPY $vgpr2"]
    for at in range(count):
        lines += [
            f"%got{at}:vgpr_32 = {opcode} {base}, {4 * at}, 0, implicit $exec"
            f" :: (load (s32), addrspace {space})",
            f"%sum{at + 1}:vgpr_32 = V_ADD_U32_e32 %sum{at}, %got{at}, implicit $exec",
        ]
    body = "".join(f"    {line}\n" for line in [*lines, f"S_ENDPGM 0, implicit %sum{count}"])
    ir = '--- |\n  define void @f() "target-cpu"="gfx1201" {\n    ret void\n  }\n...\n'
    return f"{ir}---\nname: f\nbody: |\n  bb.0:\n{body}...\n"


def with_indexing(mir: str, elements: int) -> str:
    """Turns each group's base into an element of a vector, chosen by a per-lane index."""
    implicit = "implicit-def $m0, implicit-def $exec, implicit-def $scc"
    vector = "%1"
    if elements > 2:
        vector, last = "%vector", f"{ENTRY[-1]}\n"
        mir = mir.replace(last, f"{last}    {vector}:vreg_{32 * elements} = IMPLICIT_DEF\n")
    access = f"SI_INDIRECT_SRC_V{elements} {vector}, %0, 0, {implicit}"
    return re.sub(r"V_XOR_B32_e32 \d+, %0", access, mir)


def row_copy(at: int) -> list[str]:
    """Adds one element of a row to the sum and stores that, which is nearly all address work."""
    return [
        f"%index{at} = mul i32 %row{at}, %stride",
        f"%from{at} = getelementptr float, ptr addrspace(1) %in, i32 %index{at}",
        f"%got{at} = load float, ptr addrspace(1) %from{at}",
        f"%new{at} = fadd float %got{at}, %sum{at}",
        f"%to{at} = getelementptr float, ptr addrspace(1) %out, i32 %index{at}",
        f"store float %new{at}, ptr addrspace(1) %to{at}",
    ]


def polynomial(at: int) -> list[str]:
    """Evaluates a polynomial of the sum and stores that, as an inlined special function does."""
    lines, last = [], f"%sum{at}"
    for power in range(8):
        result = f"%new{at}" if power == 7 else f"%term{at}.{power}"
        terms = f"float {last}, float %sum{at}, float {8 * at + power}.5"
        lines.append(f"{result} = call float @llvm.fma.f32({terms})")
        last = result
    return [*lines, f"store float {last}, ptr addrspace(1) %own"]


def branching_kernel(blocks: int, work: Callable[[int], list[str]]) -> str:
    """IR in which lanes may skip every other block. `work` turns %sumN into %newN there."""
    lines = [
        "head0:",
        "%id = call i32 @llvm.amdgcn.workitem.id.x()",
        "%own = getelementptr float, ptr addrspace(1) %out, i32 %id",
        "%sum0 = uitofp i32 %id to float",
    ]
    for at in range(blocks // 2):
        lines += [
            f"%row{at} = add i32 %id, {8 * at}",
            f"%inside{at} = icmp slt i32 %row{at}, %rows",
            f"br i1 %inside{at}, label %body{at}, label %head{at + 1}",
            f"body{at}:",
            *work(at),
            f"br label %head{at + 1}",
            f"head{at + 1}:",
            f"%sum{at + 1} = phi float [%sum{at}, %head{at}], [%new{at}, %body{at}]",
        ]
    arguments = "ptr addrspace(1) %in, ptr addrspace(1) %out, i32 %rows, i32 %stride"
    head = ['target triple = "amdgcn-amd-amdhsa"', f"define amdgpu_kernel void @f({arguments}) {{"]
    return "\n".join([*head, *lines, "ret void", "}", ""])
