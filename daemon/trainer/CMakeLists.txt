pkg_check_modules(CAP REQUIRED IMPORTED_TARGET libcap)

# Everything but the pools.
file(GLOB sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c input/*.c)
list(FILTER sources EXCLUDE REGEX "^main")
add_library(ntc_trainer STATIC ${sources} pool/task_message.c)
target_include_directories(ntc_trainer PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ntc_trainer PUBLIC ntc_learn ntc_store PkgConfig::CAP)

add_executable(ntc-train main.c pool/process_pool.c pool/worker.c)
target_link_libraries(ntc-train PRIVATE ntc_trainer)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
    add_executable(ntc-train-mpi main_mpi.c pool/mpi_pool.c)
    target_link_libraries(ntc-train-mpi PRIVATE ntc_trainer MPI::MPI_C)
endif()

if(NTC_TESTS)
    add_executable(bench_pool EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/bench/instrumented_pool.c)
    target_link_libraries(bench_pool PRIVATE ntc_trainer)
    set_target_properties(bench_pool PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
