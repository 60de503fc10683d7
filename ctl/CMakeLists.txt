include(GNUInstallDirs)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)

# All but main, so that tests can link it too.
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM sources main.c)
add_library(ntc_ctl STATIC ${sources})
target_include_directories(ntc_ctl PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(ntc_ctl PUBLIC ntc_config ntc_control ntc_model ntc_store PkgConfig::NCURSES)

add_executable(ntcctl main.c)
target_link_libraries(ntcctl PRIVATE ntc_ctl)

add_custom_command(OUTPUT ntcctl.1 COMMAND ntcctl manual > ntcctl.1 DEPENDS ntcctl)
add_custom_target(ntcctl_manual ALL DEPENDS ntcctl.1)

install(TARGETS ntcctl)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ntcctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ntcctl.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ntcctl)
