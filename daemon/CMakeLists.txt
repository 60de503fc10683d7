pkg_check_modules(SERVICE_LIBS REQUIRED IMPORTED_TARGET libevent_core libsystemd)

# All sources except main.c, so that tests can link the library.
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "^(main\\.c$|trainer/)")
add_library(ntc_daemon STATIC ${sources})
target_include_directories(ntc_daemon PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ntc_daemon PUBLIC ntc_config ntc_control ntc_pipeline ntc_store ntc_table PkgConfig::SERVICE_LIBS)

add_executable(ntcd main.c)
target_link_libraries(ntcd PRIVATE ntc_daemon)
