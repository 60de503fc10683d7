# The rules of "cmake --install" and "cpack -G DEB". ctl/ installs ntcctl with its own page and completion.
include(GNUInstallDirs)
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# Makes a man page from its template in docs/man, filled in with what a program prints for some arguments.
function(ntc_manual page component program)
    string(REGEX MATCH "[0-9]$" section ${page})
    set(template ${PROJECT_SOURCE_DIR}/docs/man/${page}.in)
    set(script ${PROJECT_SOURCE_DIR}/packaging/manual.cmake)
    set(output ${PROJECT_BINARY_DIR}/man/${page})
    add_custom_command(OUTPUT ${output} DEPENDS ${program} ${template} ${script} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -D program=$<TARGET_FILE:${program}> "-Darguments=${ARGN}"
                               -D version=${PROJECT_VERSION} -D template=${template} -D output=${output} -P ${script})
    add_custom_target(manual-${page} ALL DEPENDS ${output})
    install(FILES ${output} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${component})
endfunction()

function(ntc_install program page component)
    install(TARGETS ${program} COMPONENT ${component})
    install(FILES etc/options.bash DESTINATION ${completions} RENAME ${program} COMPONENT ${component})
    ntc_manual(${page} ${component} ${program} --help)
endfunction()

# "Unspecified" is CMake's default component, and here the main package.
ntc_install(ntcd ntcd.8 Unspecified)
ntc_install(ntc-train ntc-train.1 Unspecified)
ntc_manual(ntcd.conf.5 Unspecified ntcd --config /dev/null --settings)
if(TARGET ntc-train-mpi)
    ntc_install(ntc-train-mpi ntc-train-mpi.1 mpi)
endif()

install(FILES systemd/ntcd.service systemd/ntcd-train.service systemd/ntcd-train.timer DESTINATION lib/systemd/system)
install(FILES systemd/ntcd.sysusers DESTINATION lib/sysusers.d RENAME ntcd.conf)
install(FILES etc/sample.pcap systemd/ipfix.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/ntcd)
install(FILES README.md CHANGELOG.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC PATTERN man EXCLUDE)

# The prefix is known only when installing. ntcd reads /etc, but a private prefix must not write there.
install(CODE "set(source_directory \"${PROJECT_SOURCE_DIR}/etc\")")
install(CODE [[
    set(etc_directory "${CMAKE_INSTALL_PREFIX}/etc")
    if(CMAKE_INSTALL_PREFIX MATCHES "^/usr(/local)?/?$")
        set(etc_directory /etc)
    endif()
    macro(install_unless_present source directory name)
        if(EXISTS "$ENV{DESTDIR}${etc_directory}/${directory}/${name}")
            message(STATUS "Keeping: $ENV{DESTDIR}${etc_directory}/${directory}/${name}")
        else()
            file(INSTALL "${source_directory}/${source}" DESTINATION "${etc_directory}/${directory}" RENAME ${name})
        endif()
    endmacro()
    install_unless_present(ntcd.conf ntcd ntcd.conf)
    install_unless_present(ntcd.logrotate logrotate.d ntcd)
]])

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ntcd developers <ntcd@example.org>")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/compress-manuals.cmake)
set(CPACK_DEB_COMPONENT_INSTALL ON)
# Without this, a build that lacks MPI has one component, and CPack ignores the settings made for it below.
get_cmake_property(CPACK_COMPONENTS_ALL COMPONENTS)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_NAME ntcd)
set(CPACK_DEBIAN_UNSPECIFIED_DESCRIPTION "Labels network flows with their server name, service, application and \
class,\nstores them in SQLite, and exports them as IPFIX or JSON.")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_DEPENDS "systemd | systemd-standalone-sysusers | systemd-sysusers")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_RECOMMENDS "logrotate, sqlite3")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_SUGGESTS "bash-completion, ntcd-mpi")
set(CPACK_DEBIAN_UNSPECIFIED_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_UNSPECIFIED_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)

set(CPACK_DEBIAN_MPI_PACKAGE_NAME ntcd-mpi)
set(CPACK_DEBIAN_MPI_DESCRIPTION "Trains ntcd's models on a cluster. The nodes need no other part of ntcd.")
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS openmpi-bin)
include(CPack)
