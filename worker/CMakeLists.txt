file(GLOB readers CONFIGURE_DEPENDS data/*.c)
if(readers)
  add_subdirectory(data)
endif()
