#include "device.h"

__device__ __attribute__((noinline)) float tone(float value) {
  return value / (1.0f + __builtin_fabsf(value));
}
