cmake_minimum_required(VERSION 4.4)
project(ntcd VERSION 0.2.0 DESCRIPTION "Network traffic classification daemon" LANGUAGES C)

# Clang is for the fuzzers.
set(oldest_GNU 16)
set(oldest_Clang 22)
if(NOT CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL oldest_${CMAKE_C_COMPILER_ID})
    message(FATAL_ERROR "ntcd needs GCC ${oldest_GNU} or newer, and ${CMAKE_C_COMPILER} is version "
                        "${CMAKE_C_COMPILER_VERSION}. Remove ${PROJECT_BINARY_DIR}, and name a newer compiler in CC.")
endif()

option(NTC_WERROR "Treat warnings as errors" OFF)
option(NTC_TESTS "Build the unit tests and benchmark programs" OFF)
option(NTC_FUZZ "Build the fuzzers (needs clang)" OFF)
set(NTC_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${NTC_WERROR})
set(CMAKE_LINK_WARNING_AS_ERROR ${NTC_WERROR})

# No contraction into fused multiply-adds: a model must be the same bytes on every machine of a cluster.
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno -fstack-protector-strong)
add_compile_definitions(_GNU_SOURCE NTC_VERSION="${PROJECT_VERSION}")
add_link_options(LINKER:--as-needed LINKER:-z,relro,-z,now)
if(NTC_SANITIZE)
    add_compile_options(-g -fsanitize=${NTC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${NTC_SANITIZE})
else()
    # glibc's bounds checks need optimisation, and would hide calls from the sanitizers.
    add_compile_options("$<$<NOT:$<CONFIG:Debug,None>>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=3>" -fstack-clash-protection)
    if(CMAKE_C_COMPILER_ID STREQUAL GNU AND NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE)
        set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON) # The packet path crosses many small files.
        if(NTC_TESTS)
            add_compile_options(-ffat-lto-objects) # For the unit tests, which link without it.
        endif()
    endif()
endif()
if(NTC_FUZZ)
    add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

add_subdirectory(proto)
add_subdirectory(lib)
add_subdirectory(daemon)
add_subdirectory(daemon/trainer)
add_subdirectory(ctl)
include(packaging/install.cmake)
if(NTC_TESTS OR NTC_FUZZ)
    enable_testing()
    add_subdirectory(tests)
endif()
