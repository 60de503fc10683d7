/* ntcctl: queries ntcd's database and sends control requests to the daemon. */
#include <locale.h>

#include "ctl/cmdline.h"

static writer_t *create_writer(const command_context_t *context)
{
    if (context->option[OPTION_JSON])
        return writer_new_json(stdout);
    return context->option[OPTION_CSV] ? writer_new_csv(stdout) : writer_new_text_stream(stdout);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, ""); /* LC_CTYPE only, so the decimal separator stays '.'. */
    ntc_error_t err = { "" };
    command_context_t context = { .err = &err };
    const command_t *command = nullptr;
    int ret = cmdline_parse(argc, argv, &context, &command);
    if (ret == NTC_OK) {
        context.out = create_writer(&context);
        ret = command->run(&context);
    }
    writer_finish(context.out);
    context_clear(&context);
    if ((fflush(stdout) != 0 || ferror(stdout)) && ret == NTC_OK)
        ret = ntc_fail_errno(&err, "standard output");
    return ntc_error_to_exit_status(ret, &err);
}
