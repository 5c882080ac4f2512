#pragma once

#include <string>

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

// Reads spec.model. Equal places get equal values however they were spelt.
Model ReadModel(Fields fields, const std::string& default_name);

// Reports what the engine cannot do with the model.
void CheckEngineTakes(const Model& model, Engine engine, FieldErrors& errors);

}  // namespace tandem::api
