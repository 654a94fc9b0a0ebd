// What these kernels need of <hip/hip_runtime.h>.

#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(size) __attribute__((amdgpu_flat_work_group_size(1, size)))

constexpr int GROUP = 256;

__device__ inline int global_id() {
  return __builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x();
}

__device__ float tone(float value);

template <int ROWS, int COLUMNS> struct Tile {
  float sums[ROWS][COLUMNS];

  __device__ void add_product(const float *left, const float *right, float weight) {
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
      for (int j = 0; j < COLUMNS; ++j)
        sums[i][j] += weight * left[i] * right[j];
  }

  __device__ void store(float *corner, int width) const {
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
      for (int j = 0; j < COLUMNS; ++j)
        corner[i * width + j] = sums[i][j];
  }
};
