#include "ctl/report/html.h"

/* CSS classes c0 to c7 are the palette, with COLOUR_ERROR last; c8 is COLOUR_OTHER and c9 is COLOUR_UNKNOWN
 * (chart.h). */
static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2230;--soft:#5d6779;--line:#e3e6ec}\n"
    "@media(prefers-color-scheme:dark){"
    ":root{--page:#12151b;--card:#1b2029;--ink:#e7eaf0;--soft:#9aa4b5;--line:#2d3441}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:var(--page);color:var(--ink);font:15px/1.45 system-ui,'Segoe "
    "UI',Arial,sans-serif;"
    "font-variant-numeric:tabular-nums;print-color-adjust:exact}\n"
    "main{max-width:1160px;margin:auto;padding:clamp(12px,3vw,36px);display:grid;gap:14px;"
    "grid-template-columns:repeat(4,minmax(0,1fr))}\n"
    "header,footer,.wide,.card.wide{grid-column:1/-1}\n"
    "h1,h2,h3,p{margin:0;overflow-wrap:anywhere}\n"
    "h1{font-size:28px;letter-spacing:-.02em}h2{font-size:21px;margin-top:20px}h3{font-size:16px}\n"
    "header span{white-space:nowrap}\n"
    "p,footer,small{color:var(--soft)}footer,small,.card>p{font-size:13px}\n"
    ".card,.tile{background:var(--card);border:1px solid var(--line);border-radius:10px;padding:16px 18px;"
    "break-inside:avoid}\n"
    ".card{grid-column:span 2}.card>p{margin-bottom:12px}\n"
    ".tile>*{display:block}.tile b{font-size:clamp(20px,2.6vw,28px);letter-spacing:-.02em}\n"
    "@media(max-width:760px){.tile{grid-column:span 2}.card{grid-column:1/-1;padding:14px}}\n"
    "svg{display:block}svg text{fill:var(--soft);font-size:12px}svg line{stroke:var(--line)}\n"
    ".plot{margin:14px 0 0 62px;height:calc(var(--height) + 26px)}\n"
    ".plot>svg{width:100%;height:var(--height);overflow:visible}\n"
    "@media(max-width:760px){.minor{display:none}}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:2px 16px;margin-top:8px;font-size:13px;overflow-wrap:anywhere}\n"
    ".legend i{display:inline-block;width:10px;height:10px;border-radius:3px;margin-right:6px;"
    "background:var(--c)}\n"
    ".bar{display:grid;grid-template-columns:minmax(0,1fr) auto;gap:2px 12px;margin-top:9px;font-size:14px}\n"
    ".bar span{overflow-wrap:anywhere}.bar small{display:inline-block}.bar "
    "b{font-weight:600}\n"
    ".bar svg{grid-column:1/-1;width:100%;height:6px;border-radius:3px;background:var(--line)}\n"
    ".stacked .bar small{display:block}@media(max-width:480px){.bar small{display:block}}\n"
    ".columns{columns:300px;column-gap:32px}.columns .bar{break-inside:avoid;margin:0;padding-bottom:12px}\n"
    ".columns small{display:block;margin:0 0 2px;font-size:12px}\n"
    ".scroll{overflow-x:auto}.scroll svg{margin:auto}\n"
    "svg .count{fill:var(--ink);text-anchor:middle}svg .strong{fill:#fff}\n"
    "rect{fill:var(--c)}rect.empty{fill:var(--page)}.plot rect:hover{opacity:.75}\n"
    ".c0{--c:#2f6fde}.c1{--c:#f08c2e}.c2{--c:#1fa588}.c3{--c:#45b4e0}.c4{--c:#8b62d9}"
    ".c5{--c:#e3bb2a}.c6{--c:#d873b5}.c7{--c:#d9303e}.c8{--c:#a58a6b}.c9{--c:#8e97a6}\n";

void html_append(GString *page, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *fragment = g_markup_vprintf_escaped(format, args);
    va_end(args);
    g_string_append(page, fragment);
}

void html_begin(GString *page, const char *title)
{
    html_append(
        page,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
        "'unsafe-inline'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>%s</title>\n",
        title);
    g_string_append_printf(page, "<style>\n%s</style>\n</head>\n<body>\n<main>\n", style);
}

void html_end(GString *page)
{
    html_append(page,
                "<footer>Written by ntcctl " NTC_VERSION " at %s.</footer>\n</main>\n</body>\n</html>\n",
                value_format(value_from_time(clock_get_realtime_ns())).text);
}

void html_begin_card(GString *page, const char *title, const char *caption, bool is_wide)
{
    html_append(page, "<section class=\"card%s\">\n<h3>%s</h3>\n<p>%s</p>\n", is_wide ? " wide" : "", title,
                caption);
}

void html_end_card(GString *page)
{
    html_append(page, "</section>\n");
}

void html_write_tile(GString *page, const char *title, value_t value, const char *caption)
{
    html_append(page, "<div class=\"tile\"><small>%s</small><b>%s</b><small>%s</small></div>\n", title,
                value_format(value).text, caption);
}
