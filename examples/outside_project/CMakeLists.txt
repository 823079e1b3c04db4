# Another project's suite on oneflow-iree's harness. With the package and its `test` extra installed:
#
#     lit tests
#     cmake -B build && cmake --build build --target check

cmake_minimum_required(VERSION 3.20)
project(outside_project LANGUAGES NONE)

set(TOOLCHAIN "" CACHE STRING "The IREE to test: a version or a folder. Empty means the default.")
set(DEVICE "" CACHE STRING "Where the tests run. Empty means this CPU.")
find_program(LIT lit REQUIRED)

configure_file(tests/lit.site.cfg.py.in tests/lit.site.cfg.py @ONLY)
add_custom_target(check
  COMMAND "${LIT}" --verbose "--param=toolchain=${TOOLCHAIN}" "--param=device=${DEVICE}"
          "${PROJECT_BINARY_DIR}/tests"
  USES_TERMINAL
  VERBATIM)
