find_package(BZip2 REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(ntc STATIC ${sources})
target_include_directories(ntc PUBLIC .)
target_link_libraries(ntc PUBLIC ntc_proto PkgConfig::LIBS PkgConfig::INIH BZip2::BZip2 ${CSV_LIBRARY} Threads::Threads m)
