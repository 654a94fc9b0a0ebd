// The OpenCL built-ins that map straight onto instructions, for a machine without the ROCm device
// libraries. WAVELOG_GLOBAL_OFFSETS says how many 64-bit hidden arguments come before the offsets.

#define WAVELOG_BUILT_IN static inline __attribute__((overloadable, always_inline, nodebug))
#define WAVELOG_BY_AXIS(name, axis, otherwise)                                                     \
  (axis == 0 ? name##_x() : axis == 1 ? name##_y() : axis == 2 ? name##_z() : otherwise)

WAVELOG_BUILT_IN size_t get_local_id(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workitem_id, axis, 0);
}
WAVELOG_BUILT_IN size_t get_group_id(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workgroup_id, axis, 0);
}
WAVELOG_BUILT_IN size_t get_enqueued_local_size(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workgroup_size, axis, 1);
}
WAVELOG_BUILT_IN size_t get_global_size(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_grid_size, axis, 1);
}
// The last group holds what is left over.
WAVELOG_BUILT_IN size_t get_local_size(uint axis) {
  uint size = get_enqueued_local_size(axis);
  uint left = (uint)get_global_size(axis) - (uint)get_group_id(axis) * size;
  return left < size ? left : size;
}
WAVELOG_BUILT_IN size_t get_num_groups(uint axis) {
  return ((uint)get_global_size(axis) - 1) / (uint)get_enqueued_local_size(axis) + 1;
}
WAVELOG_BUILT_IN size_t get_global_offset(uint axis) {
  constant ulong *hidden = (constant ulong *)__builtin_amdgcn_implicitarg_ptr();
  return axis < 3 ? hidden[WAVELOG_GLOBAL_OFFSETS + axis] : 0;
}
WAVELOG_BUILT_IN size_t get_global_id(uint axis) {
  uint first = (uint)get_group_id(axis) * (uint)get_enqueued_local_size(axis);
  return get_global_offset(axis) + (first + (uint)get_local_id(axis));
}
WAVELOG_BUILT_IN void barrier(cl_mem_fence_flags flags) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#undef WAVELOG_BUILT_IN
#undef WAVELOG_BY_AXIS
#undef WAVELOG_GLOBAL_OFFSETS

#define fma(a, b, c) __builtin_elementwise_fma(a, b, c)
#define mad(a, b, c) ((a) * (b) + (c))
#define fabs(a) __builtin_elementwise_abs(a)
#define floor(a) __builtin_elementwise_floor(a)
#define ceil(a) __builtin_elementwise_ceil(a)
#define sqrt(a) __builtin_elementwise_sqrt(a)
