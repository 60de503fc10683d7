/* The whole terminal, for a view that is drawn again and again. There is one, as ncurses has it. */
#pragma once

#include "output/writer.h"

typedef enum {
    SCREEN_TIMEOUT,
    SCREEN_RESIZED,
    SCREEN_PAUSE,
    SCREEN_QUIT
} screen_event_t;

/** False if standard input and output are not a terminal that can do this. */
bool screen_open(void);
void screen_close(void);

/** Clears the view and gives a text writer for it. Lines are cut at the edge. */
writer_t *screen_begin(void);
size_t screen_rows(void);
/** Finishes the writer, and shows the view with a line at its foot. */
void screen_show(writer_t *writer, const char *foot);
screen_event_t screen_wait(int64_t ns);
