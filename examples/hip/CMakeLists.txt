# Builds the device code of a HIP project, with wavelog if WAVELOG_PLUGIN is set:
#
#   cmake -B build -DCMAKE_CXX_COMPILER=clang++-22 -DWAVELOG_PLUGIN="$(wavelog plugin)"
#   cmake --build build
cmake_minimum_required(VERSION 3.20)
project(filters CXX)

set(GPU gfx942 CACHE STRING "The GPU to compile for")
set(WAVELOG_PLUGIN "" CACHE FILEPATH "What `wavelog plugin` prints")

# The kernels use nothing of ROCm's, so that they build on a machine without it.
add_compile_options(-xhip --offload-arch=${GPU} --offload-device-only --no-gpu-bundle-output
                    -nogpuinc -nogpulib -Wno-unused-command-line-argument -O3 -g)

# Whole kernels in each file: clang generates the code, and the object is a code object.
add_library(filters OBJECT filters.cpp)
target_compile_definitions(filters PRIVATE ONE_FILE)
if(WAVELOG_PLUGIN)
  target_compile_options(filters PRIVATE -fpass-plugin=${WAVELOG_PLUGIN} -Rpass=wavelog)
endif()

# Relocatable device code: the objects are bitcode, and lld generates the code.
find_program(LLD NAMES ld.lld-22 ld.lld REQUIRED)
add_library(relocatable OBJECT filters.cpp tone.cpp)
target_compile_options(relocatable PRIVATE -fgpu-rdc)
if(WAVELOG_PLUGIN)
  set(LINK_WITH_WAVELOG --load-pass-plugin=${WAVELOG_PLUGIN} -mllvm -pass-remarks=wavelog)
endif()
add_custom_command(
  OUTPUT filters.hsaco
  COMMAND ${LLD} -shared --lto-O3 --lto-CGO3 -plugin-opt=mcpu=${GPU} ${LINK_WITH_WAVELOG}
          $<TARGET_OBJECTS:relocatable> -o filters.hsaco
  DEPENDS relocatable $<TARGET_OBJECTS:relocatable>
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(linked ALL DEPENDS filters.hsaco)
