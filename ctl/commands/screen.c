#include "ctl/commands/screen.h"

#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

bool screen_open(void)
{
    const char *no_color_env = getenv("NO_COLOR");
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || g_strcmp0(getenv("TERM"), "dumb") == 0 ||
        !newterm(nullptr, stdout, stdin))
        return false;
    cbreak();
    noecho();
    keypad(stdscr, TRUE);
    curs_set(0);
    if (!(no_color_env && *no_color_env) && start_color() == OK && use_default_colors() == OK) {
        init_pair(TEXT_STYLE_HEADING, COLOR_CYAN, -1);
        init_pair(TEXT_STYLE_SUCCESS, COLOR_GREEN, -1);
        init_pair(TEXT_STYLE_WARNING, COLOR_YELLOW, -1);
        init_pair(TEXT_STYLE_ERROR, COLOR_RED, -1);
    }
    return true;
}

void screen_close(void)
{
    endwin();
    delscreen(set_term(nullptr));
}

static void draw_line(void *, text_style_t style, const char *line)
{
    int row = getcury(stdscr);
    if (row >= LINES - 1)
        return;
    attrset(style == TEXT_STYLE_PLAIN ? A_NORMAL : A_BOLD | COLOR_PAIR(style));
    addstr(line);
    move(row + 1, 0);
    clrtobot(); /* Erases text that wrapped to the following rows. */
}

writer_t *screen_begin_frame(void)
{
    erase();
    return writer_new_text(draw_line, nullptr);
}

size_t screen_get_row_count(void)
{
    return LINES;
}

void screen_end_frame(writer_t *writer, const char *footer)
{
    writer_finish(writer);
    attrset(A_REVERSE);
    mvaddnstr(LINES - 1, 0, footer, COLS);
    refresh();
}

screen_event_t screen_wait_for_event(int64_t timeout_ns)
{
    for (int64_t deadline_ns = clock_get_monotonic_ns() + timeout_ns; timeout_ns > 0;
         timeout_ns = deadline_ns - clock_get_monotonic_ns()) {
        timeout((int)(timeout_ns / NS_PER_MS) + 1);
        int key = getch();
        if (key == 'q' || key == 'Q' || (key == ERR && !isatty(STDIN_FILENO)))
            return SCREEN_QUIT;
        if (key == ' ' || key == KEY_RESIZE)
            return key == ' ' ? SCREEN_PAUSE : SCREEN_RESIZED;
    }
    return SCREEN_TIMEOUT;
}
