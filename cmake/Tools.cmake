# Finds the Python tools: in the checkout's .venv, or else on PATH.

function(find_tool variable name)
  find_program(${variable} ${name} HINTS "${PROJECT_SOURCE_DIR}/.venv/bin")
  if(NOT ${variable})
    message(FATAL_ERROR "${name} was not found. Run tools/check, which installs it.")
  endif()
endfunction()

find_tool(LIT_PROGRAM lit)
find_tool(LINT_IMPORTS_PROGRAM lint-imports)
find_tool(MYPY_PROGRAM mypy)
find_tool(PYTHON_PROGRAM python3)
find_tool(RUFF_PROGRAM ruff)
