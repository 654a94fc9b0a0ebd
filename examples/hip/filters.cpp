#include "device.h"

#ifdef ONE_FILE
#include "tone.cpp"
#endif

__constant__ float taps[64];

// Filters several signals at once. Each thread holds ROWS x COLUMNS sums in registers.
template <int ROWS, int COLUMNS>
__global__ __launch_bounds__(GROUP) void convolve(const float *gains, const float *signals,
                                                  float *out, int width, int length) {
  int row = global_id() * ROWS, column = global_id() / width * COLUMNS;
  Tile<ROWS, COLUMNS> sums{};
  for (int tap = 0; tap < length; ++tap)
    sums.add_product(gains + tap * width + row, signals + tap * width + column, taps[tap % 64]);
  sums.store(out + row * width + column, width);
}

template __global__ void convolve<8, 13>(const float *, const float *, float *, int, int);
template __global__ void convolve<4, 9>(const float *, const float *, float *, int, int);

__global__ __launch_bounds__(GROUP) void tone_map(float *image) {
  image[global_id()] = tone(image[global_id()]);
}
