// The OpenCL built-ins that map straight onto instructions, for a machine without the ROCm device
// libraries. Global offsets are taken to be zero, and work groups to be uniform.

#define WAVELOG_BUILT_IN static inline __attribute__((overloadable, always_inline, nodebug))
#define WAVELOG_BY_AXIS(name, axis, otherwise)                                                     \
  (axis == 0 ? name##_x() : axis == 1 ? name##_y() : axis == 2 ? name##_z() : otherwise)

WAVELOG_BUILT_IN size_t get_local_id(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workitem_id, axis, 0);
}
WAVELOG_BUILT_IN size_t get_group_id(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workgroup_id, axis, 0);
}
WAVELOG_BUILT_IN size_t get_local_size(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_workgroup_size, axis, 1);
}
WAVELOG_BUILT_IN size_t get_global_size(uint axis) {
  return WAVELOG_BY_AXIS(__builtin_amdgcn_grid_size, axis, 1);
}
WAVELOG_BUILT_IN size_t get_num_groups(uint axis) {
  return (uint)get_global_size(axis) / (uint)get_local_size(axis);
}
WAVELOG_BUILT_IN size_t get_global_id(uint axis) {
  return (uint)get_group_id(axis) * (uint)get_local_size(axis) + (uint)get_local_id(axis);
}
WAVELOG_BUILT_IN void barrier(cl_mem_fence_flags flags) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#undef WAVELOG_BUILT_IN
#undef WAVELOG_BY_AXIS

#define fma(a, b, c) __builtin_elementwise_fma(a, b, c)
#define mad(a, b, c) ((a) * (b) + (c))
#define fabs(a) __builtin_elementwise_abs(a)
#define floor(a) __builtin_elementwise_floor(a)
#define ceil(a) __builtin_elementwise_ceil(a)
#define sqrt(a) __builtin_elementwise_sqrt(a)
