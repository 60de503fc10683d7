# Run by cpack on the staged files: Debian keeps man pages compressed.
execute_process(COMMAND find ${CPACK_TEMPORARY_DIRECTORY} -path "*/share/man/man?/*.[1-8]" -exec gzip -9n {} +
                COMMAND_ERROR_IS_FATAL ANY)
