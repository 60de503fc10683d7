#include "learn/hyperparameters.h"

#include "learn/train.h"

hyperparameters_t hyperparameters_get_published(void)
{
    return (hyperparameters_t){
        .mask_weights = { 1 },
        .search_tree_parameters = { .max_depth = 12 },
        .search_tree_count = 1,
        .tree_parameters = { .max_depth = 48 },
        .max_kept_fraction = 1,
    };
}

hyperparameters_t hyperparameters_get_default(void)
{
    return (hyperparameters_t){
        .target_encoding = true,
        .learn_applications = true,
        .balance_weights = true,
        .mask_weights = { [0] = 1,
                          [FEATURE_USES_PORT] = 0.8F,
                          [FEATURE_USES_PAYLOAD] = 0.3F,
                          [FEATURE_USES_PORT | FEATURE_USES_PAYLOAD] = 0.1F },
        .group_feature_families = true,
        .filter_by_class = true,
        .search_tree_parameters = { .max_depth = 48, .random_threshold_count = 1, .weighted_votes = true },
        .search_tree_count = 8,
        .search_sample_count = 6000,
        .search_width = 12,
        .early_stopping_rounds = 10,
        .cost_penalty = 0.001F,
        .network_dependent_discount = 0.8F,
        .network_dependent_penalty = 0.01F,
        .tree_parameters = { .max_depth = 48,
                             .random_threshold_count = 1,
                             .extra_threshold_count = 3,
                             .subclass_input_count = 128,
                             .weighted_votes = true },
        .shard_fraction = 0.8F,
        .samples_per_group = 4,
        .max_validation_rows = 16000,
        .lambda_quantile = 0.25F,
        .early_exit_tree_count = 10,
        .max_kept_fraction = 0.4F,
    };
}

learn_options_t learn_get_default_options(bool paper)
{
    return (learn_options_t){
        .seed = 1,
        .paper = paper,
        .hyperparameters = paper ? hyperparameters_get_published() : hyperparameters_get_default(),
        .window = FLOW_WINDOW_DEFAULT,
        .filter_limit = paper ? 40 : 48,
        .max_features = paper ? 16 : 128,
        .alpha = paper ? 0.002 : 0.01,
        .shard_count = paper ? 16 : 160,
        .lambda = -1,
        .thread_count = 1,
    };
}
