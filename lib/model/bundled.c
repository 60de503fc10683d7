#include "model/format.h"

static const uint8_t bundled_model_file[] = {
#embed "../../etc/bundled.model"
};

int model_load_bundled(model_t **out, ntc_error_t *err)
{
    int ret = model_from_bytes(g_bytes_new_static(bundled_model_file, sizeof(bundled_model_file)), out, err);
    if (ret != NTC_OK)
        ntc_error_set(err, "the bundled model: %s", err->text);
    return ret;
}
