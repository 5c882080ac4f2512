#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/fields.h"
#include "operator/api/scene.h"

namespace tandem::cli {

// spec.tls for deploy_config.tls_config. Files become Secrets, and the notes say what each holds.
nlohmann::json ImportTls(api::Fields config, const std::string& name, const api::Scene& scene,
                         api::FieldErrors& notes);

}  // namespace tandem::cli
