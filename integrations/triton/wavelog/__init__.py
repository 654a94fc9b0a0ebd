"""A pass engine for LLVM's AMDGPU Machine IR. `wavelog.triton` puts it behind Triton."""
