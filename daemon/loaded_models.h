/* Loads the active and shadow models. Roles are stored in the database, so they persist across restarts.
 * Every model returned has been checked to be runnable by the daemon. Call the functions that write from a
 * store command. */
#pragma once

#include "model/model.h"
#include "store/catalog/models.h"

typedef struct {
    model_t *active;
    model_t *shadow; /* May be nullptr. */
} loaded_models_t;

void loaded_models_clear(loaded_models_t *models);

/** Loads the model file at `path`, or the bundled model if `path` is empty. */
int loaded_models_load_default(const char *path, model_t **out, ntc_error_t *err);
/** Loads the active model. Leaves *out unchanged if that is the default model. */
int loaded_models_load_promoted(db_t *db, model_t **out, ntc_error_t *err);
/** Call loaded_models_clear even on failure. */
int loaded_models_load(db_t *db, loaded_models_t *models, ntc_error_t *err);
/** Like loaded_models_load, but if this release cannot run a stored model, rolls it back (active) or unsets
 * it (shadow) instead of failing. */
int loaded_models_recover(db_t *db, loaded_models_t *models, ntc_error_t *err);

/** Stores `model`, loaded from `path`, as the default. If `path` is not empty and the default has changed,
 * also promotes it, overriding earlier promotions. */
int loaded_models_set_default(db_t *db, model_t *model, const char *path, ntc_error_t *err);
/** Validates the model in `file`, stores it as the candidate, and sets `id`. */
int loaded_models_add_candidate(db_t *db, GBytes *file, const char *origin, char id[MODEL_ID_LENGTH + 1],
                                ntc_error_t *err);
