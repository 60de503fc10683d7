/* Prior knowledge for the target encoding of the server port. Each port in etc/applications.csv counts as one
 * training group of its application's class, so that an application without training rows can get the right
 * class. The counts become part of the model's table, and the trees learn how far to rely on them. */
#pragma once

#include "base/keyed_sort.h"
#include "learn/data/data_split.h"

/** Returns sort_entry_t elements sorted by key, with the class index in `row`. The array is empty unless
 * `column` is the server port. Classes that `data_split` does not have are omitted. */
GArray *port_prior_list(const feature_info_t *column, const data_split_t *data_split);
