/* Pieces of a page. Everything that is not in a format string is escaped. */
#pragma once

#include <glib.h>

#include "output/value.h"

[[gnu::format(printf, 2, 3)]] void html(GString *page, const char *format, ...);

/** From the doctype to the start of the content; html_end closes that. */
void html_begin(GString *page, const char *title);
void html_end(GString *page);

/** A box with a heading. A wide one takes the whole row. */
void html_card(GString *page, const char *title, const char *note, bool wide);
void html_card_end(GString *page);
/** A headline figure. */
void html_tile(GString *page, const char *title, value_t value, const char *note);
