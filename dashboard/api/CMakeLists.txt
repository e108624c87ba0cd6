find_package(ZLIB REQUIRED)
lockstep_library(ls_dashboard USES ls_store ls_http_server ls_page ZLIB::ZLIB)
lockstep_embed(ls_dashboard api_description_files ${PROJECT_SOURCE_DIR}/dashboard/openapi.yaml)
