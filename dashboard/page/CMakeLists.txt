# The live page: TypeScript and styles, bundled with the system's chart library and built into the program.
find_program(ESBUILD esbuild REQUIRED)
find_file(DYGRAPHS dygraph.min.js PATHS /usr/share/javascript /usr/local/share/javascript PATH_SUFFIXES dygraphs REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.ts styles/*.css)
set(bundles ${CMAKE_CURRENT_BINARY_DIR}/page.js ${CMAKE_CURRENT_BINARY_DIR}/page.css)
add_custom_command(
  OUTPUT ${bundles}
  COMMAND ${ESBUILD} page=src/main.ts page=styles/page.css --bundle --minify --target=es2020 --legal-comments=eof
          --alias:dygraphs=${DYGRAPHS} --outdir=${CMAKE_CURRENT_BINARY_DIR} --log-level=warning
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS ${sources} ${DYGRAPHS}
  VERBATIM)

add_library(ls_page STATIC)
lockstep_embed(ls_page page_files ${CMAKE_CURRENT_SOURCE_DIR}/index.html ${CMAKE_CURRENT_SOURCE_DIR}/icon.svg ${bundles})
