#pragma once

#include <string>

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

// Reads spec.model. Equal places get equal values however they were spelt.
Model ReadModel(Fields fields, const std::string& default_name);

}  // namespace tandem::api
