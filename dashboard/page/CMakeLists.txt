# The live page: TypeScript and styles, bundled with the system's chart library and built into the program.
find_program(ESBUILD esbuild REQUIRED)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js DOC "Chart.js 3.9" REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.ts styles/*.css)
set(bundles ${CMAKE_CURRENT_BINARY_DIR}/page.js ${CMAKE_CURRENT_BINARY_DIR}/page.css)
add_custom_command(
  OUTPUT ${bundles}
  COMMAND ${ESBUILD} page=src/main.ts page=styles/page.css --bundle --minify --target=es2020 --legal-comments=eof
          --alias:chart.js=${CHART_JS} --outdir=${CMAKE_CURRENT_BINARY_DIR} --log-level=warning
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${sources} ${CHART_JS}
  VERBATIM)

add_library(ls_page STATIC)
lockstep_embed(ls_page page_files ${CMAKE_CURRENT_SOURCE_DIR}/index.html ${CMAKE_CURRENT_SOURCE_DIR}/icon.svg ${bundles})
