/* The files that this process has opened as input, so that no output replaces one of them, whichever module
 * read it. Thread-safe. */
#pragma once

/* Both ignore a file that does not exist or is not a regular file. */
void input_registry_add_path(const char *path);
void input_registry_add_fd(int fd);

bool input_registry_contains(const char *path);
