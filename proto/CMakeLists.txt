find_program(PROTOC_C protoc-c REQUIRED)
file(GLOB schemas CONFIGURE_DEPENDS *.proto)
foreach(schema ${schemas})
    cmake_path(GET schema STEM name)
    add_custom_command(OUTPUT ${name}.pb-c.c ${name}.pb-c.h
                       COMMAND ${PROTOC_C} --c_out=. -I ${CMAKE_CURRENT_SOURCE_DIR} ${schema}
                       DEPENDS ${schemas})
    list(APPEND generated ${name}.pb-c.c)
endforeach()

add_library(ntc_proto STATIC ${generated})
target_include_directories(ntc_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
