# The check-lint target. Each linter's settings are in pyproject.toml.

add_custom_target(check-lint)

# add_linter(<name> <command>...) makes the target lint-<name> and a CTest test of that name.
function(add_linter name)
  add_custom_target(lint-${name}
    COMMAND ${ARGN}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    COMMENT "Linting: ${name}"
    VERBATIM)
  add_dependencies(check-lint lint-${name})
  add_test(NAME lint-${name} COMMAND ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endfunction()

add_linter(rules "${RUFF_PROGRAM}" check --no-cache)
add_linter(format "${RUFF_PROGRAM}" format --check --no-cache)
add_linter(types "${MYPY_PROGRAM}" --cache-dir "${PROJECT_BINARY_DIR}/mypy")
add_linter(layers "${LINT_IMPORTS_PROGRAM}" --no-cache --no-logo)
