# Fills in a man page's template with what a program prints, so that no option or setting is described twice.
# From --help come @synopsis@, @options@ and @examples@; from --settings comes @settings@.
execute_process(COMMAND ${program} ${arguments} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "\\" "\\e" text "${text}")
string(REPLACE "-" "\\-" text "${text}")
string(REPLACE "'" "\\(aq" text "${text}")

# Sets `name` to the part of the text in the parentheses of `where`, with each `pattern` replaced.
function(extract name where pattern replacement)
    if("${text}" MATCHES "${where}")
        string(REGEX REPLACE "${pattern}" "${replacement}" part "${CMAKE_MATCH_1}")
        string(STRIP "${part}" part)
        set(${name} "${part}" PARENT_SCOPE)
    endif()
endfunction()

set(indented_lines "((\n [^\n]*)+)")
extract(synopsis "^(Usage:[^\n]*(\n +or:[^\n]*)*)" "(Usage:| +or:) +([^ ]+)" ".br\n\\\\fB\\2\\\\fR")
extract(options "Options:${indented_lines}" "\n +(([^ \n]+ )?[^ \n]+( [A-Z][^ \n]*)?) +" "\n.TP\n.B \\1\n")
extract(examples "Examples:${indented_lines}" "\n +" "\n")
extract(settings "\n(\n.*)" "\n((# [^\n]*\n)+)#([^\n]*)\n" ".TP\n\\\\fB\\3\\\\fR\n\\1")
string(REPLACE "\n# " "\n\\&" settings "${settings}")

configure_file(${template} ${output} @ONLY)
